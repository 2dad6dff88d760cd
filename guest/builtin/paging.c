/* The port's memory, on four levels of page tables. The architecture says what is in an entry. */
#include "addresses.h"
#include "entries.h"
#include "frames.h"
#include "machine.h"
#include "memory.h"

enum { ENTRIES = 512, LEAF_SHIFT = 12, LARGE_SHIFT = 21, ROOT_SHIFT = 39 };

/* Marks sealed code, whose frame is read-only in the memory that is mapped one to one. Neither
 * architecture has a use for this bit. */
#define ALIAS_SEALED ((uint64_t)1 << 55)

extern char image_ram[], image_text[], image_rodata[], image_data[], image_stack_guard[];

/* The small pages of the first two large ones of RAM, which hold the image. */
static _Alignas(UNIBPF_PAGE) uint64_t image_entries[2 * ENTRIES];

static uint64_t *image_entry(const char *page)
{
    return &image_entries[(uintptr_t)page / UNIBPF_PAGE % UB_COUNT(image_entries)];
}

void paging_init(size_t boot_data)
{
    for (size_t i = 0; i < UB_COUNT(image_entries); i++) {
        uintptr_t page = (uintptr_t)image_ram + i * UNIBPF_PAGE;
        if (page >= (uintptr_t)image_data)
            image_entries[i] = page | PAGE_DATA;
        else if (page >= (uintptr_t)image_rodata || i < boot_data / UNIBPF_PAGE)
            image_entries[i] = page | PAGE_CONSTANT;
        else if (page >= (uintptr_t)image_text)
            image_entries[i] = page | PAGE_CODE;
    }
    *image_entry(image_stack_guard) = 0;
    uint64_t *large = &low_directories[(uintptr_t)image_ram >> LARGE_SHIFT];
    large[0] = (uintptr_t)image_entries | PAGE_TABLE;
    large[1] = (uintptr_t)&image_entries[ENTRIES] | PAGE_TABLE;
    entries_flush();
}

/* Makes the tables on the way if they are missing. Returns NULL if there is no memory for one. */
static uint64_t *entry_of(uintptr_t page)
{
    uint64_t *table = page_root;
    for (int shift = ROOT_SHIFT; shift > LEAF_SHIFT; shift -= 9) {
        uint64_t *entry = &table[(page >> shift) % ENTRIES];
        if (!*entry) {
            void *frame = frames_take();
            if (!frame)
                return NULL;
            __atomic_store_n(entry, (uintptr_t)frame | PAGE_TABLE, __ATOMIC_RELEASE);
        }
        table = (uint64_t *)(*entry & ADDRESS);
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
        *entry = (uintptr_t)frame | PAGE_DATA;
    }
    entries_publish();
    return true;
}

void paging_change(const void *start, size_t size, uint64_t clear, uint64_t set)
{
    for (uintptr_t page = (uintptr_t)start; page < (uintptr_t)start + size; page += UNIBPF_PAGE) {
        uint64_t *entry = entry_of(page);
        *entry = (*entry & ~clear) | set;
    }
    entries_flush();
}

/* Sets the kind of a frame's one-to-one page. The caller flushes. */
static void set_alias(uintptr_t frame, uint64_t kind)
{
    uint64_t *large = &low_directories[frame >> LARGE_SHIFT];
    if (entry_is_large(*large)) {
        uint64_t *table = frames_spare(frame);
        for (size_t i = 0; i < ENTRIES; i++) {
            uintptr_t page = (frame >> LARGE_SHIFT << LARGE_SHIFT) + i * UNIBPF_PAGE;
            table[i] = page < frames_end() ? page | PAGE_DATA : 0;
        }
        /* A TLB must never hold both sizes. What runs meanwhile lies in the image. */
        *large = 0;
        entries_flush();
        *large = (uintptr_t)table | PAGE_TABLE;
        entries_publish();
    }
    *entry_of(frame) = frame | kind;
}

bool unibpf_port_seal(void *start, size_t size, enum unibpf_seal seal)
{
    uint64_t kind = seal == UNIBPF_EXECUTABLE ? PAGE_CODE | ALIAS_SEALED : PAGE_CONSTANT;
    for (uintptr_t page = (uintptr_t)start; page < (uintptr_t)start + size; page += UNIBPF_PAGE) {
        uint64_t *entry = entry_of(page);
        if (!entry)
            return false;
        if (*entry)
            *entry = (*entry & (ADDRESS | EXPOSURE | ALIAS_SEALED)) | kind;
        if (*entry & ALIAS_SEALED)
            set_alias(*entry & ADDRESS, PAGE_CONSTANT);
    }
    entries_flush();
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
            bool was_code = *entry & ALIAS_SEALED;
            *entry = 0;
            if (was_code) {
                set_alias((uintptr_t)below, PAGE_DATA);
                entries_flush();
            }
            frames_give_back(below);
        }
    }
}

void unibpf_port_decommit(void *start, size_t size)
{
    unmap(page_root, ROOT_SHIFT, (uintptr_t)start, (uintptr_t)start + size);
    entries_flush();
}

void unibpf_port_release(void *start, size_t size)
{
    unibpf_port_decommit(start, size);
    addresses_give_back(start);
}

bool unibpf_port_read(void *to, uintptr_t from, size_t size)
{
    uint64_t entry = from >> (ROOT_SHIFT + 8) ? 0 : (uintptr_t)page_root | PAGE_TABLE;
    for (int shift = ROOT_SHIFT; entry && !entry_is_large(entry) && shift >= LEAF_SHIFT; shift -= 9)
        entry = ((const uint64_t *)(entry & ADDRESS))[(from >> shift) % ENTRIES];
    /* Large pages also map devices, and addresses past the end of RAM. */
    if (!entry || (entry_is_large(entry) && (from < (uintptr_t)image_ram || from >= frames_end())))
        return false;
    memcpy(to, (const void *)from, size);
    return true;
}

/* Writes through a window of two pages below the image, which cannot be executed. Nothing runs in
 * between, since interrupts are off. */
void unibpf_port_patch(void *code, const void *bytes, size_t size)
{
    char *window = (char *)((uintptr_t)image_text - (uintptr_t)2 * UNIBPF_PAGE);
    uint64_t *entries = image_entry(window);
    entries[0] = ((uintptr_t)code & ADDRESS) | PAGE_DATA;
    entries[1] = entries[0] + UNIBPF_PAGE;
    entries_publish();
    memcpy(window + (uintptr_t)code % UNIBPF_PAGE, bytes, size);
    __asm__ volatile("" : : : "memory");
    entries[0] = entries[1] = 0;
    entries_flush();
    __builtin___clear_cache(code, (char *)code + size);
}
