/* The PCI bus, and those behind its bridges and root ports. */
#pragma once

#include "port.h"

struct pci_function {
    uint32_t address; /* of its configuration, as board.h has it */
    unsigned line;    /* it may share it with others */
};

/* Those that have an interrupt, in the order of their slots, and then an empty row. The first call
 * sets up whatever no firmware has. */
const struct pci_function *pci_functions(void);
uintptr_t pci_bar(uint32_t function, uint8_t index);
/* Lets it answer, reach memory and interrupt. */
void pci_enable(uint32_t function);
