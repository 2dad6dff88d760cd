/* Entries of page tables on x86-64. */
#pragma once

#include "port.h"

#define ADDRESS ((uint64_t)0x000ffffffffff000)
#define PRESENT ((uint64_t)1)
#define WRITABLE ((uint64_t)2)
#define USER ((uint64_t)4)
#define LARGE ((uint64_t)1 << 7)
#define KEY(number) ((uint64_t)(number) << 59)
#define NO_EXECUTE ((uint64_t)1 << 63)
/* The bits that say what isolated code may do. */
#define EXPOSURE KEY(15)

/* Nothing runs in ring 3, but protection keys bind only user pages. So all pages are such, and
 * SMEP and SMAP stay off. */
#define PAGE_TABLE (PRESENT | USER | WRITABLE)
#define PAGE_CODE (PRESENT | USER)
#define PAGE_CONSTANT (PRESENT | USER | NO_EXECUTE)
#define PAGE_DATA (PRESENT | USER | WRITABLE | NO_EXECUTE)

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
