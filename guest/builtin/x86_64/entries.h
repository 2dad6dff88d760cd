/* Entries of page tables on x86-64. */
#pragma once

#include "port.h"

#define ADDRESS ((uint64_t)0x000ffffffffff000)
#define PRESENT ((uint64_t)1)
#define WRITABLE ((uint64_t)2)
#define LARGE ((uint64_t)1 << 7)
#define NO_EXECUTE ((uint64_t)1 << 63)

#define PAGE_TABLE (PRESENT | WRITABLE)
#define PAGE_CODE PRESENT
#define PAGE_CONSTANT (PRESENT | NO_EXECUTE)
#define PAGE_DATA (PRESENT | WRITABLE | NO_EXECUTE)

/* boot.S makes the root, and the large pages of the first 4 GiB. */
extern uint64_t page_root[], low_directories[];

static inline bool entry_is_large(uint64_t entry)
{
    return entry & LARGE;
}

/* After entries were added. */
static inline void entries_publish(void)
{
    __asm__ volatile("" : : : "memory");
}

/* After entries were changed or removed. */
static inline void entries_flush(void)
{
    __asm__ volatile("mov %0, %%cr3" : : "r"(page_root) : "memory");
}
