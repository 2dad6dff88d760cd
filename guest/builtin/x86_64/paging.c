/* The port's memory, on four levels of page tables. */
#include "addresses.h"
#include "cpu.h"
#include "frames.h"
#include "memory.h"

#define PRESENT ((uint64_t)1)
#define WRITABLE ((uint64_t)2)
#define LARGE ((uint64_t)1 << 7)
#define NO_EXECUTE ((uint64_t)1 << 63)
#define ADDRESS ((uint64_t)0x000ffffffffff000)

enum { ENTRIES = 512, LEAF_SHIFT = 12, ROOT_SHIFT = 39 };

extern uint64_t page_root[ENTRIES], low_directories[];
extern char image_text[], image_rodata[], image_data[], image_stack_guard[];

static void flush(void)
{
    __asm__ volatile("mov %0, %%cr3" : : "r"(page_root) : "memory");
}

/* Splits two large pages, to protect the image and to unmap address 0 and the stack's guard. */
void paging_init(void)
{
    static _Alignas(UNIBPF_PAGE) uint64_t table[2 * ENTRIES];
    for (size_t i = (uintptr_t)image_text / UNIBPF_PAGE; i < UB_COUNT(table); i++) {
        uintptr_t page = i * UNIBPF_PAGE;
        if (page != (uintptr_t)image_stack_guard)
            table[i] = page | PRESENT | (page >= (uintptr_t)image_rodata ? NO_EXECUTE : 0) |
                       (page >= (uintptr_t)image_data ? WRITABLE : 0);
    }
    low_directories[0] = (uintptr_t)table | PRESENT | WRITABLE;
    low_directories[1] = (uintptr_t)&table[ENTRIES] | PRESENT | WRITABLE;
    flush();
}

/* Makes the tables on the way if they are missing. Returns NULL if there is no memory for one. */
static uint64_t *entry_of(uintptr_t page)
{
    uint64_t *table = page_root;
    for (int shift = ROOT_SHIFT; shift > LEAF_SHIFT; shift -= 9) {
        uint64_t *entry = &table[(page >> shift) % ENTRIES];
        table = *entry ? (uint64_t *)(*entry & ADDRESS) : frames_take();
        if (!table)
            return NULL;
        *entry |= (uintptr_t)table | PRESENT | WRITABLE;
    }
    return &table[(page >> LEAF_SHIFT) % ENTRIES];
}

void *machine_physical(const void *address)
{
    uintptr_t at = (uintptr_t)address;
    uintptr_t frame = (uintptr_t)page_root;
    for (int shift = ROOT_SHIFT; shift >= LEAF_SHIFT; shift -= 9)
        frame = ((const uint64_t *)frame)[(at >> shift) % ENTRIES] & ADDRESS;
    return (void *)(frame + at % UNIBPF_PAGE);
}

void *unibpf_port_reserve(size_t size)
{
    return addresses_take(size);
}

bool unibpf_port_commit(void *start, size_t size)
{
    if (size / UNIBPF_PAGE > frames_free())
        return false;
    for (uintptr_t page = (uintptr_t)start; page < (uintptr_t)start + size; page += UNIBPF_PAGE) {
        uint64_t *entry = entry_of(page);
        void *frame = entry ? frames_take() : NULL;
        if (!frame)
            return false;
        *entry = (uintptr_t)frame | PRESENT | WRITABLE | NO_EXECUTE;
    }
    return true;
}

bool unibpf_port_seal(void *start, size_t size, enum unibpf_seal seal)
{
    uint64_t lost = WRITABLE | (seal == UNIBPF_EXECUTABLE ? NO_EXECUTE : 0);
    for (uintptr_t page = (uintptr_t)start; page < (uintptr_t)start + size; page += UNIBPF_PAGE) {
        uint64_t *entry = entry_of(page);
        if (!entry)
            return false;
        *entry &= ~lost;
    }
    flush();
    return true;
}

static bool is_empty(const uint64_t *table)
{
    uint64_t any = 0;
    for (size_t i = 0; i < ENTRIES && !any; i++)
        any = table[i];
    return !any;
}

/* Frees the pages of [start, end) under one table, and the tables that this leaves empty. */
static void unmap(uint64_t *table, int shift, uintptr_t start, uintptr_t end)
{
    for (uintptr_t next = 0; start < end; start = next) {
        uint64_t *entry = &table[(start >> shift) % ENTRIES];
        uint64_t *below = (uint64_t *)(*entry & ADDRESS);
        next = ((start >> shift) + 1) << shift;
        if (below && shift > LEAF_SHIFT)
            unmap(below, shift - 9, start, next < end ? next : end);
        if (below && (shift == LEAF_SHIFT || is_empty(below))) {
            *entry = 0;
            frames_give_back(below);
        }
    }
}

void unibpf_port_decommit(void *start, size_t size)
{
    unmap(page_root, ROOT_SHIFT, (uintptr_t)start, (uintptr_t)start + size);
    flush();
}

void unibpf_port_release(void *start, size_t size)
{
    unibpf_port_decommit(start, size);
    addresses_give_back(start);
}

bool unibpf_port_read(void *to, uintptr_t from, size_t size)
{
    uint64_t entry = from >> (ROOT_SHIFT + 8) ? 0 : (uintptr_t)page_root | PRESENT;
    for (int shift = ROOT_SHIFT; entry && !(entry & LARGE) && shift >= LEAF_SHIFT; shift -= 9)
        entry = ((const uint64_t *)(entry & ADDRESS))[(from >> shift) % ENTRIES];
    /* Large pages map all of the first 4 GiB, devices too. */
    if (!entry || ((entry & LARGE) && from >= frames_end()))
        return false;
    memcpy(to, (const void *)from, size);
    return true;
}

/* Interrupts are off, except in machine_idle. */
void unibpf_port_patch(void *code, const void *bytes, size_t size)
{
    enum { WRITE_PROTECT = 1 << 16 };
    uint64_t control = 0;
    __asm__ volatile("mov %%cr0, %0" : "=r"(control));
    __asm__ volatile("mov %0, %%cr0" : : "r"(control & ~(uint64_t)WRITE_PROTECT) : "memory");
    memcpy(code, bytes, size);
    __asm__ volatile("mov %0, %%cr0" : : "r"(control) : "memory");
}
