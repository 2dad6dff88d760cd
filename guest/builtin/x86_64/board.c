/* A PC whose BIOS has set up PCI. A microvm has none of this, and ignores the ports. */
#include "board.h"

#include "cpu.h"

enum { FIRST_PIC_MASK = 0x21, SECOND_PIC_MASK = 0xa1, PCI_ADDRESS = 0xcf8, PCI_DATA = 0xcfc };

void board_init(void)
{
    /* The BIOS has the timer come through these, on the vector of an exception. */
    out8(FIRST_PIC_MASK, 0xff);
    out8(SECOND_PIC_MASK, 0xff);
}

static void out32(uint16_t port, uint32_t value)
{
    __asm__ volatile("outl %0, %1" : : "a"(value), "Nd"(port));
}

static void choose(uint32_t address)
{
    out32(PCI_ADDRESS, 1U << 31 | address >> 12 << 8 | (uint8_t)address);
}

bool board_pci_open(uint32_t *window)
{
    *window = 0;
    return board_pci_read(0) != UINT32_MAX;
}

uint32_t board_pci_read(uint32_t address)
{
    uint32_t value = 0;
    choose(address);
    __asm__ volatile("inl %1, %0" : "=a"(value) : "Nd"((uint16_t)PCI_DATA));
    return value;
}

void board_pci_write(uint32_t address, uint32_t value)
{
    choose(address);
    out32(PCI_DATA, value);
}

/* The chipset leads a pin to the PIC's line, and the I/O APIC has that line too. */
unsigned board_pci_line(uint8_t noted, unsigned pin)
{
    return noted;
}
