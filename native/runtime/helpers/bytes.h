/* The logic of the helpers that copy and sum a packet's bytes, which native code inlines too. */
#pragma once

#include "maps/layout.h"
#include "slots.h"

/* The start of xdp_md. Only an unverified program can change it, and misleads only itself. */
struct ub_xdp {
    ub_box_u32 data, end;
};

static inline const struct ub_xdp *ub_current_xdp(uint8_t *box)
{
    return (const struct ub_xdp *)ub_at(box, ub_slots(box)->current);
}

static inline uint32_t ub_current_length(uint8_t *box)
{
    const struct ub_xdp *xdp = ub_current_xdp(box);
    return xdp->end - xdp->data;
}

/* Returns 0, or the error for these bytes of a packet of this length. */
static inline int ub_check_range(uint32_t length, uint32_t offset, uint32_t size)
{
    if (offset > UINT16_MAX || size > UINT16_MAX)
        return -UB_EFAULT;
    return offset + size > length ? -UB_EINVAL : 0;
}

/* Adds the carries back in. `sum` has at most twice as many bits. */
static inline uint32_t ub_fold(uint64_t sum, int bits)
{
    uint64_t mask = ((uint64_t)1 << bits) - 1;
    sum = (sum >> bits) + (sum & mask);
    return (sum + (sum >> bits)) & mask;
}

static inline uint32_t ub_add_words(const uint8_t *bytes, uint32_t size, uint64_t sum)
{
    UB_UNROLLED
    for (uint32_t at = 0; at < size / 4; at++)
        sum += ((const ub_box_u32 *)bytes)[at];
    UB_UNROLLED
    for (uint32_t at = 0; at < size % 4; at++)
        sum += (uint32_t)bytes[size / 4 * 4 + at] << 8 * at;
    return ub_fold(sum, 32);
}

/* Like Linux since 6.13, this returns the sum already folded to 16 bits. */
static inline uint32_t ub_csum_diff(const uint8_t *from, uint32_t from_size, const uint8_t *to,
                                    uint32_t to_size, uint32_t seed)
{
    uint64_t sum = ub_add_words(to, to_size, seed);
    if (from_size && to_size)
        sum += ~ub_add_words(from, from_size, 0);
    else if (from_size)
        sum = ~ub_add_words(from, from_size, ~seed);
    return ub_fold(ub_fold(sum, 32), 16);
}
