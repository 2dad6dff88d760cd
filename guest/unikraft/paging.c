/* The port's memory. ukvmem only keeps the addresses: the pages are mapped here, at once, so that
 * it never backs a stray access, and so that memory can run out only in a load. */
#include "memory.h"

#include <errno.h>
#include <uk/arch/traps.h>
#include <uk/event.h>
#include <uk/falloc.h>
#include <uk/plat/paging.h>
#include <uk/vmem.h>

/* Far above Unikraft's heap and the application's mappings. */
#define FIRST_ADDRESS ((__vaddr_t)1 << 46)
#define SPARE ((size_t)CONFIG_LIBUNIBPF_SPARE_MEMORY << 20)
/* Sealing part of a large page would need memory to split it. */
#define SMALL_PAGES (PAGE_FLAG_SIZE(PAGE_LEVEL) | PAGE_FLAG_FORCE_SIZE)

static __vaddr_t first_address(struct uk_vas *space, void *data, unsigned long flags)
{
    return FIRST_ADDRESS;
}

/* One table at a time: across a missing table, ukplat_page_unmap loses its place and skips pages.
 */
void unibpf_port_decommit(void *first, size_t size)
{
    struct uk_pagetable *table = ukplat_pt_get_active();
    for (__vaddr_t start = (__vaddr_t)first, end = start + size, next = 0; start < end;
         start = next) {
        unsigned level = PAGE_LEVEL;
        ukplat_pt_walk(table, start, &level, NULL, NULL);
        next = ub_min(end, ub_round_up(start + 1, PAGE_Lx_SIZE(MAX(level, PAGE_LEVEL + 1U))));
        if (level == PAGE_LEVEL)
            ukplat_page_unmap(table, start, (next - start) / UNIBPF_PAGE, 0);
    }
}

static int unmap(struct uk_vma *range, __vaddr_t start, __sz size)
{
    unibpf_port_decommit((void *)start, size);
    return 0;
}

/* Releasing part of a merged range would need memory too. */
static int keep_apart(struct uk_vma *range, struct uk_vma *next)
{
    return -EPERM;
}

static bool can_spare(size_t size)
{
    size_t free = ukplat_pt_get_active()->fa->free_memory;
    return free >= SPARE && size <= free - SPARE && size / 512 <= free - SPARE - size;
}

/* A page that stays unmapped follows each range. */
void *unibpf_port_reserve(size_t size)
{
    static const struct uk_vma_ops operations = {
        .get_base = first_address, .unmap = unmap, .merge = keep_apart};
    __vaddr_t start = __VADDR_ANY;
    if (size >= FIRST_ADDRESS / 2 || !can_spare(0) ||
        uk_vma_map(uk_vas_get_active(), &start, size + UNIBPF_PAGE, 0, 0, "unibpf", &operations,
                   NULL))
        return NULL;
    return (void *)start;
}

bool unibpf_port_commit(void *start, size_t size)
{
    if (!can_spare(size) || ukplat_page_map(ukplat_pt_get_active(), (__vaddr_t)start, __PADDR_ANY,
                                            size / UNIBPF_PAGE, PAGE_ATTR_PROT_RW, SMALL_PAGES))
        return false;
    memset(start, 0, size);
    return true;
}

bool unibpf_port_seal(void *start, size_t size, enum unibpf_seal seal)
{
    unsigned long rights =
        PAGE_ATTR_PROT_READ | (seal == UNIBPF_EXECUTABLE ? PAGE_ATTR_PROT_EXEC : 0);
    return !ukplat_page_set_attr(ukplat_pt_get_active(), (__vaddr_t)start, size / UNIBPF_PAGE,
                                 rights, 0);
}

void unibpf_port_release(void *start, size_t size)
{
    uk_vma_unmap(uk_vas_get_active(), (__vaddr_t)start, size + UNIBPF_PAGE, 0);
}

static int on_page_fault(void *data)
{
    struct ukarch_trap_ctx *trap = data;
    uintptr_t resume = unibpf_page_fault(trap->fault_address, trap->error_code & X86_PF_EC_WR);
    if (!resume)
        return UK_EVENT_NOT_HANDLED;
    trap->regs->rip = resume;
    return UK_EVENT_HANDLED;
}

/* Ahead of ukvmem, which would report the fault as a crash. */
UK_EVENT_HANDLER_PRIO(UKARCH_TRAP_PAGE_FAULT, on_page_fault, UK_PRIO_EARLIEST);
