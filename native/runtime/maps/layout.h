/* Where a map lies in its box, and what shape it has.
 *
 * All of a map is in the box, where an unverified program can corrupt it. So the sizes here are
 * kept outside, every loop has a bound of its own, and every access goes through ub_at. Zeroed
 * memory is an empty map.
 *
 * A helper passes keys and values in the box too. So no operation leaves it, whichever way its
 * branches go, and whichever type the map really has. */
#pragma once

#include "speculation.h"

struct ub_layout {
    uint8_t *box;
    uint32_t offset;
    uint32_t key_size;
    uint32_t value_size;
    uint32_t max_entries;
    uint64_t seed;
};

/* Linux's flags for an update, and its error numbers. Functions return those negated. */
enum { UB_ANY, UB_NOEXIST, UB_EXIST };
enum {
    UB_EPERM = 1,
    UB_ENOENT = 2,
    UB_E2BIG = 7,
    UB_EAGAIN = 11,
    UB_EACCES = 13,
    UB_EFAULT = 14,
    UB_EEXIST = 17,
    UB_EINVAL = 22,
    UB_ENOSPC = 28,
};

/* A key is passed as 64-bit words, padded with zeros. */
static inline uint32_t ub_key_words(const struct ub_layout *map)
{
    return (map->key_size + 7) / 8;
}

static inline uint32_t ub_value_stride(const struct ub_layout *map)
{
    return ub_round_up(map->value_size, 8);
}
