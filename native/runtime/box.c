#include "box.h"

#include "memory.h"
#include "runtime.h"

/* An instruction's offset reaches 32 KiB below the base. */
#define LOWER_GUARD ((size_t)2 << 20)
#define RESERVED (LOWER_GUARD + ((size_t)8 << 30) + LOWER_GUARD)
/* About what a guest can zero in a millisecond. */
#define COMMIT_STEP ((size_t)4 << 20)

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
    for (size_t done = 0; done < size; done += COMMIT_STEP) {
        size_t step = ub_min(ub_round_up(size - done, UNIBPF_PAGE), COMMIT_STEP);
        if (done)
            ub_yield();
        if (!unibpf_port_commit(box + offset + done, step))
            return false;
    }
    return true;
}

bool ub_box_seal(uint8_t *box, uint32_t offset, uint32_t size)
{
    return unibpf_port_seal(box + offset, ub_round_up(size, UNIBPF_PAGE), UNIBPF_READ_ONLY);
}

bool ub_box_covers(const uint8_t *box, uintptr_t address)
{
    return address - ((uintptr_t)box - LOWER_GUARD) < RESERVED;
}
