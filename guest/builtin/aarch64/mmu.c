/* Turns on the MMU and the caches. */
#include "cpu.h"
#include "entries.h"
#include "memory.h"

enum { ENTRIES = 512, LARGE_PAGE = 2 << 20, GIGABYTES = 4 };

_Alignas(UNIBPF_PAGE) uint64_t page_root[ENTRIES], low_directories[GIGABYTES * ENTRIES];

/* Until this returns, every access must be aligned. */
void mmu_init(void)
{
    /* Memory type 0 is cached, and type 1 is a device's. */
    enum { MEMORY_TYPES = 0x04ff, DEVICE = 1 << 2 };
    /* 48 bits in pages of 4 KiB, with cached tables, no upper half, and 32 physical bits. */
    const uint64_t translation = 16 | 0x35 << 8 | 16 << 16 | 1 << 23 | (uint64_t)2 << 30;
    enum { RESERVED_ONES = 0x30d00800, MMU = 1, CACHES = 1 << 2 | 1 << 12, ALIGNED_STACK = 1 << 3 };
    enum { WRITABLE_NEVER_EXECUTES = 1 << 19, VECTORS_AT_EL1 = 1 << 20 };
    static _Alignas(UNIBPF_PAGE) uint64_t low_pointers[ENTRIES];

    page_root[0] = (uintptr_t)low_pointers | PAGE_TABLE;
    for (size_t i = 0; i < GIGABYTES; i++)
        low_pointers[i] = (uintptr_t)&low_directories[i * ENTRIES] | PAGE_TABLE;
    for (size_t i = 0; i < UB_COUNT(low_directories); i++) {
        uintptr_t page = i * LARGE_PAGE;
        if (page >= (uintptr_t)image_ram)
            low_directories[i] = page | LEAF | NO_EXECUTE;
        else if (page >= (uintptr_t)GIC && page <= VIRTIO_START)
            low_directories[i] = page | LEAF | NO_EXECUTE | DEVICE;
    }
    /* A large page cannot be split while it is in use. */
    paging_init(DEVICE_TREE_SIZE);

    WRITE_REGISTER(mair_el1, MEMORY_TYPES);
    WRITE_REGISTER(tcr_el1, translation);
    WRITE_REGISTER(ttbr0_el1, page_root);
    WRITE_REGISTER(sctlr_el1,
                   RESERVED_ONES | MMU | CACHES | ALIGNED_STACK | WRITABLE_NEVER_EXECUTES);
    /* Only for ub_vectors_save, which puts back what it finds. */
    WRITE_REGISTER(cpacr_el1, VECTORS_AT_EL1);
}

/* What __builtin___clear_cache calls, so that instructions are fetched as they were written. */
void __clear_cache(void *start, void *end) // NOLINT(bugprone-reserved-identifier)
{
    uint64_t caches = READ_REGISTER(ctr_el0);
    uintptr_t line = (uintptr_t)4 << ub_min(caches & 15, caches >> 16 & 15);
    for (uintptr_t at = (uintptr_t)start & -line; at < (uintptr_t)end; at += line)
        __asm__ volatile("dc cvau, %0" : : "r"(at) : "memory");
    /* All of it, since this cache may hold the same memory under an earlier address. */
    __asm__ volatile("dsb ish; ic iallu; dsb ish; isb" : : : "memory");
}
