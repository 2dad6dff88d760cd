#include "pci.h"

#include "board.h"
#include "memory.h"

enum { COMMAND = 4, HEADER = 0x0c, BARS = 0x10, BAR_COUNT = 6, INTERRUPT = 0x3c };
enum { BRIDGE_BUSES = 0x18, BRIDGE_WINDOW = 0x20, BRIDGE_PREFETCH_WINDOW = 0x24 };
enum { MEMORY = 2, MASTER = 4, NO_INTERRUPT = 0x400 };
enum { BRIDGE = 1 << 16, MANY_FUNCTIONS = 1 << 23, IO_BAR = 1, WIDE_BAR = 4, BAR_FLAGS = 15 };
enum { FUNCTION = 1 << 12, SLOT = 1 << 15, BUS = 1 << 20, WINDOW_STEP = 1 << 20 };

static struct pci_function functions[64];
static size_t count;
/* Where the next BAR goes, or 0 if the firmware has placed them. */
static uint32_t unused;
static uint32_t last_bus;

uintptr_t pci_bar(uint32_t function, uint8_t index)
{
    uint32_t at = function + BARS + 4 * index;
    uint32_t bar = board_pci_read(at);
    if (bar & WIDE_BAR && board_pci_read(at + 4))
        panic("the firmware has put a PCI device above 4 GiB; give the VM at most 2 GiB");
    return bar & ~BAR_FLAGS;
}

void pci_enable(uint32_t function)
{
    board_pci_write(function + COMMAND, MEMORY | MASTER);
}

static void place_bars(uint32_t function)
{
    for (uint32_t at = function + BARS; at < function + BARS + 4 * BAR_COUNT; at += 4) {
        board_pci_write(at, UINT32_MAX);
        uint32_t bar = board_pci_read(at);
        uint32_t size = -(bar & ~BAR_FLAGS);
        if (bar & IO_BAR || !size)
            continue;
        unused = ub_round_up(unused, size);
        board_pci_write(at, unused);
        unused += size;
        at += bar & WIDE_BAR;
    }
}

static void scan(uint32_t bus, unsigned turns);

static void cross_bridge(uint32_t bridge, unsigned turns)
{
    if (!unused) {
        scan((uint8_t)(board_pci_read(bridge + BRIDGE_BUSES) >> 8), turns);
        return;
    }
    uint32_t buses = bridge / BUS | ++last_bus << 8;
    uint32_t first = unused = ub_round_up(unused, WINDOW_STEP);
    board_pci_write(bridge + BRIDGE_BUSES, buses | 0xff << 16);
    scan(last_bus, turns);
    unused = ub_round_up(unused, WINDOW_STEP);
    board_pci_write(bridge + BRIDGE_BUSES, buses | last_bus << 16);
    /* A window that ends before it starts is closed. */
    board_pci_write(bridge + BRIDGE_WINDOW, first >> 16 | (unused - WINDOW_STEP));
    board_pci_write(bridge + BRIDGE_PREFETCH_WINDOW, 0xfff0);
    pci_enable(bridge);
}

static void add_function(uint32_t function, unsigned turns)
{
    uint32_t interrupt = board_pci_read(function + INTERRUPT);
    uint8_t pin = interrupt >> 8;
    if (!pin || count == UB_COUNT(functions) - 1)
        return;
    /* A device that has no driver must not hold a shared line. */
    board_pci_write(function + COMMAND,
                    (uint16_t)board_pci_read(function + COMMAND) | NO_INTERRUPT);
    if (unused)
        place_bars(function);
    functions[count++] =
        (struct pci_function){function, board_pci_line(interrupt, (pin - 1 + turns) % 4)};
}

/* Each slot on the way to the root turns the four interrupt pins by its number. */
static void scan(uint32_t bus, unsigned turns)
{
    for (uint32_t slot = 0; slot < BUS / SLOT; slot++) {
        uint32_t first = bus * BUS + slot * SLOT;
        if (board_pci_read(first) == UINT32_MAX)
            continue;
        uint32_t end = first + (board_pci_read(first + HEADER) & MANY_FUNCTIONS ? SLOT : FUNCTION);
        for (uint32_t function = first; function < end; function += FUNCTION) {
            if (board_pci_read(function) == UINT32_MAX)
                continue;
            if (board_pci_read(function + HEADER) & BRIDGE)
                cross_bridge(function, turns + slot);
            else
                add_function(function, turns + slot);
        }
    }
}

const struct pci_function *pci_functions(void)
{
    static bool scanned;
    if (!scanned && board_pci_open(&unused))
        scan(0, 0);
    scanned = true;
    return functions;
}
