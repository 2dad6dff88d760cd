/* Hardware isolation, with protection keys. They stay off until a program asks for them. */
#include "cpu.h"
#include "entries.h"

#include <cpuid.h>

/* All other memory has key 0. */
enum { EXPOSED_KEY = 1, READABLE_KEY = 2 };
/* A key's two bits in PKRU. */
enum { NO_ACCESS = 1, NO_WRITE = 2 };

static bool turn_on(void)
{
    enum { HAS_KEYS = 1 << 3 }; /* the bit_PKU of clang 19 is another feature's */
    enum { PROTECTION_KEYS = 1 << 22 };
    unsigned unused = 0;
    unsigned features = 0;
    if (!__get_cpuid_count(7, 0, &unused, &unused, &features, &unused) || !(features & HAS_KEYS))
        return false;
    uint64_t control = 0;
    __asm__ volatile("mov %%cr4, %0" : "=r"(control));
    __asm__ volatile("mov %0, %%cr4" : : "r"(control | PROTECTION_KEYS) : "memory");
    /* The CPU delivers a program's fault with that program's rights. */
    paging_change(trap_tables, UNIBPF_PAGE, 0, KEY(READABLE_KEY));
    return unibpf_port_expose(trap_landing, UNIBPF_PAGE);
}

const char *unibpf_port_isolation(uint32_t *rights)
{
    static bool is_on;
    is_on = is_on || turn_on();
    *rights = ~((NO_ACCESS | NO_WRITE) << 2 * EXPOSED_KEY | NO_ACCESS << 2 * READABLE_KEY);
    return is_on ? NULL : "its CPU has no protection keys (PKU)";
}

bool unibpf_port_expose(void *start, size_t size)
{
    paging_change(start, size, 0, KEY(EXPOSED_KEY));
    return true;
}
