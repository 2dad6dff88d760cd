/* Hardware isolation: a program runs at EL0, where only its own box is open. */
#include "cpu.h"
#include "entries.h"

#define GIGABYTE ((uintptr_t)1 << 30)
/* In an entry for a table: EL0 can neither read nor write what lies under it. */
#define CLOSED ((uint64_t)1 << 61)

/* In switch.S. Returns at the next exception. */
void to_el0(struct unibpf_registers *registers);

/* Every other gigabyte with exposed memory is closed. */
static uintptr_t open_box;

static void set_gigabytes(uintptr_t first, uintptr_t last, uint64_t state)
{
    enum { ENTRIES = 512 };
    for (uintptr_t number = first / GIGABYTE; number <= last / GIGABYTE; number++) {
        uint64_t *table = (uint64_t *)(page_root[number / ENTRIES] & ADDRESS);
        if (table && table[number % ENTRIES])
            table[number % ENTRIES] = (table[number % ENTRIES] & ~CLOSED) | state;
    }
}

/* With 0, closes all. The caller flushes. */
static void open_only(uintptr_t box)
{
    if (open_box)
        set_gigabytes(open_box - 4 * GIGABYTE, open_box + 4 * GIGABYTE, CLOSED);
    if (box)
        set_gigabytes(box - 4 * GIGABYTE, box + 4 * GIGABYTE, 0);
    open_box = box;
}

const char *unibpf_port_isolation(uint32_t *rights)
{
    WRITE_REGISTER(cntkctl_el1, 0); /* no timer for EL0 */
    return NULL;
}

bool unibpf_port_expose(void *start, size_t size)
{
    open_only(0);
    set_gigabytes((uintptr_t)start, (uintptr_t)start + size - 1, CLOSED);
    paging_change(start, size, 0, EXPOSURE);
    return true;
}

void unibpf_port_expose_code(const void *start, size_t size)
{
    size_t before = (uintptr_t)start % UNIBPF_PAGE;
    paging_change((const char *)start - before, before + size, NO_EXECUTE_AT_EL0, NO_EXECUTE);
}

uint32_t unibpf_port_run_isolated(struct unibpf_registers *registers, const void *box)
{
    enum { SUPERVISOR_CALL = 0x15, DATA_ABORT_AT_EL0 = 0x24 };
    if (open_box != (uintptr_t)box) {
        open_only((uintptr_t)box);
        entries_flush();
    }
    to_el0(registers);
    uint64_t syndrome = READ_REGISTER(esr_el1);
    if (class_of(syndrome) == SUPERVISOR_CALL)
        return (uint16_t)syndrome;
    bool is_access = class_of(syndrome) == DATA_ABORT_AT_EL0;
    uintptr_t resume = unibpf_page_fault(is_access ? READ_REGISTER(far_el1) : 0,
                                         is_access && syndrome & WRITE_ACCESS);
    ((void (*)(void))resume)();
    __builtin_unreachable();
}
