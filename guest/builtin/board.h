/* What differs between the boards that orchestrators give a guest: a PC, or arm64's virt. */
#pragma once

#include "machine.h"

/* Silences what a firmware has left running. */
void board_init(void);

/* Returns false if there is no PCI. If no firmware has placed the BARs, says where they can go. */
bool board_pci_open(uint32_t *window);
/* An address is bus << 20 | slot << 15 | function << 12 | register. */
uint32_t board_pci_read(uint32_t address);
void board_pci_write(uint32_t address, uint32_t value);
/* A function's line, from what the firmware has noted in it, or from its pin at the root. */
unsigned board_pci_line(uint8_t noted, unsigned pin);
