#include "memory.h"

/* Holds the size of the whole range, and keeps the block aligned to a cache line. */
enum { HEADER = 64 };

static size_t *header_of(void *block)
{
    return (size_t *)((char *)block - HEADER);
}

void *ub_allocate(size_t size)
{
    size_t total = ub_round_up(size + HEADER, UNIBPF_PAGE);
    size_t *header = total > size ? unibpf_port_reserve(total) : NULL;
    if (!header)
        return NULL;
    if (!unibpf_port_commit(header, total)) {
        unibpf_port_release(header, total);
        return NULL;
    }
    *header = total;
    return (char *)header + HEADER;
}

void ub_free(void *block)
{
    if (block)
        unibpf_port_release(header_of(block), *header_of(block));
}

bool ub_seal_code(void *block)
{
    size_t *header = header_of(block);
    __builtin___clear_cache((char *)header, (char *)header + *header);
    return unibpf_port_seal(header, *header, UNIBPF_EXECUTABLE);
}
