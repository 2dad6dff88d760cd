#include "box.h"

#include "memory.h"

/* An instruction's offset reaches 32 KiB below the base. */
#define LOWER_GUARD ((size_t)2 << 20)
#define RESERVED (LOWER_GUARD + ((size_t)8 << 30) + LOWER_GUARD)

uint8_t *ub_box_create(void)
{
    uint8_t *start = unibpf_port_reserve(RESERVED);
    return start ? start + LOWER_GUARD : NULL;
}

void ub_box_destroy(uint8_t *box)
{
    if (box)
        unibpf_port_release(box - LOWER_GUARD, RESERVED);
}

bool ub_box_commit(uint8_t *box, uint32_t offset, uint32_t size)
{
    return !size || unibpf_port_commit(box + offset, ub_round_up(size, UNIBPF_PAGE));
}

bool ub_box_seal(uint8_t *box, uint32_t offset, uint32_t size)
{
    return unibpf_port_seal(box + offset, ub_round_up(size, UNIBPF_PAGE), UNIBPF_READ_ONLY);
}

bool ub_box_covers(const uint8_t *box, uintptr_t address)
{
    return address - ((uintptr_t)box - LOWER_GUARD) < RESERVED;
}
