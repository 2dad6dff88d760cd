/* The virt board with no firmware, so nothing of PCI is set up or mapped yet. */
#include "board.h"

#include "cpu.h"
#include "device_tree.h"
#include "entries.h"
#include "memory.h"

enum { WINDOW = 0x10000000, FIRST_LINE = 35, LARGE_SHIFT = 21, HUGE_SHIFT = 30 };

static volatile uint32_t *configuration;

void board_init(void)
{
}

bool board_pci_open(uint32_t *window)
{
    const uint64_t physical_bits = (uint64_t)7 << 32;
    const uint64_t forty_bits = (uint64_t)2 << 32;
    uint64_t device = low_directories[(uintptr_t)UART >> LARGE_SHIFT] & ~ADDRESS;
    struct ub_span place = device_tree_find(image_ram, "pcie", "reg");
    uint64_t start = place.size ? __builtin_bswap64(ub_eight_bytes(place.start)) : 0;
    if (!start || start >> 39)
        return false;

    for (uintptr_t at = WINDOW; at < (uintptr_t)image_ram; at += 1 << LARGE_SHIFT)
        low_directories[at >> LARGE_SHIFT] = at | device;
    /* The configuration lies at the end of that window, or else far above RAM. */
    if (start >> 32) {
        uint64_t *huge_pages = (uint64_t *)(page_root[0] & ADDRESS);
        huge_pages[start >> HUGE_SHIFT] = start >> HUGE_SHIFT << HUGE_SHIFT | device;
        WRITE_REGISTER(tcr_el1, (READ_REGISTER(tcr_el1) & ~physical_bits) | forty_bits);
    }
    entries_flush();
    configuration = (volatile uint32_t *)start;
    *window = WINDOW;
    return true;
}

uint32_t board_pci_read(uint32_t address)
{
    return configuration[address / 4];
}

void board_pci_write(uint32_t address, uint32_t value)
{
    configuration[address / 4] = value;
}

unsigned board_pci_line(uint8_t noted, unsigned pin)
{
    return FIRST_LINE + pin;
}
