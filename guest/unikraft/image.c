/* The running image, for probes: its build id, its code, and its memory. */
#include "memory.h"
#include "start.h"

#include <uk/plat/common/bootinfo.h>
#include <uk/plat/lcpu.h>
#include <uk/plat/paging.h>

/* From sections.ld. */
extern const struct {
    uint32_t name_size, id_size, type;
    char name[4];
    uint8_t id[];
} unibpf_build_note;
extern const uintptr_t __start___patchable_function_entries[];
extern const uintptr_t __stop___patchable_function_entries[];

static const struct ukplat_memregion_list *regions;

void image_start(void)
{
    regions = &ukplat_bootinfo_get()->mrds;
}

struct unibpf_image unibpf_port_image(void)
{
    return (struct unibpf_image){
        .build_id = unibpf_build_note.id,
        .build_id_size = unibpf_build_note.id_size,
        .sites = __start___patchable_function_entries,
        .site_count = __stop___patchable_function_entries - __start___patchable_function_entries,
    };
}

/* Returns __PADDR_INV if nothing is mapped there. Of Unikraft it calls only the paging code, which
 * is built for traps, without vector registers. */
static __paddr_t physical(uintptr_t address)
{
    unsigned level = PAGE_LEVEL;
    __pte_t entry = 0;
    if (!ukarch_vaddr_isvalid(address) ||
        ukplat_pt_walk(ukplat_pt_get_active(), address, &level, NULL, &entry) ||
        !PT_Lx_PTE_PRESENT(entry, level))
        return __PADDR_INV;
    return PT_Lx_PTE_PADDR(entry, level) + address % PAGE_Lx_SIZE(level);
}

/* Unikraft maps devices too, and reading one can change it. */
static bool is_ram(__paddr_t address)
{
    enum {
        RAM = UKPLAT_MEMRT_FREE | UKPLAT_MEMRT_KERNEL | UKPLAT_MEMRT_INITRD | UKPLAT_MEMRT_STACK
    };
    for (uint32_t i = 0; i < regions->count; i++) {
        const struct ukplat_memregion_desc *region = &regions->mrds[i];
        if (address - region->pbase < region->pg_count * UNIBPF_PAGE)
            return region->type & RAM;
    }
    return false;
}

bool unibpf_port_read(void *to, uintptr_t from, size_t size)
{
    if (!is_ram(physical(from)))
        return false;
    memcpy(to, (const void *)from, size);
    return true;
}

/* Writes through Unikraft's map of physical memory, so the code's own pages stay as they are. */
void unibpf_port_patch(void *code, const void *bytes, size_t size)
{
    struct uk_pagetable *tables = ukplat_pt_get_active();
    unsigned long flags = ukplat_lcpu_save_irqf();
    for (size_t i = 0; i < size; i++) {
        __paddr_t byte = physical((uintptr_t)code + i);
        __vaddr_t page = ukplat_page_kmap(tables, PAGE_ALIGN_DOWN(byte), 1, 0);
        ((volatile uint8_t *)page)[byte % UNIBPF_PAGE] = ((const uint8_t *)bytes)[i];
        ukplat_page_kunmap(tables, page, 1, 0);
    }
    ukplat_lcpu_restore_irqf(flags);
}
