/* Entries of page tables on arm64. Only el0.c lets EL0 read, write or execute. */
#pragma once

#include "port.h"

#define ADDRESS ((uint64_t)0x0000fffffffff000)
#define VALID ((uint64_t)1)
#define SMALL ((uint64_t)2)
/* The bit that lets EL0 read and write as EL1 may. */
#define EXPOSURE ((uint64_t)1 << 6)
#define READ_ONLY ((uint64_t)1 << 7)
#define NO_EXECUTE ((uint64_t)1 << 53)
#define NO_EXECUTE_AT_EL0 ((uint64_t)1 << 54)
/* Inner shareable and accessed. */
#define LEAF (VALID | (uint64_t)3 << 8 | (uint64_t)1 << 10 | NO_EXECUTE_AT_EL0)

#define PAGE_TABLE (VALID | SMALL)
#define PAGE_CODE (LEAF | SMALL | READ_ONLY)
#define PAGE_CONSTANT (LEAF | SMALL | READ_ONLY | NO_EXECUTE)
#define PAGE_DATA (LEAF | SMALL | NO_EXECUTE)

/* mmu.c makes the root, and the large pages of the first 4 GiB. */
extern uint64_t page_root[], low_directories[];

static inline bool entry_is_large(uint64_t entry)
{
    return !(entry & SMALL);
}

/* After entries were added. */
static inline void entries_publish(void)
{
    __asm__ volatile("dsb ishst; isb" : : : "memory");
}

/* After entries were changed or removed. */
static inline void entries_flush(void)
{
    __asm__ volatile("dsb ishst; tlbi vmalle1; dsb nsh; isb" : : : "memory");
}
