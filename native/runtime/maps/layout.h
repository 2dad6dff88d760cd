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

enum ub_map_type_id {
    UB_HASH = 1,
    UB_ARRAY = 2,
    UB_PROG_ARRAY = 3,
    UB_PERF_EVENT_ARRAY = 4,
    UB_PERCPU_HASH = 5,
    UB_PERCPU_ARRAY = 6,
    UB_LRU_HASH = 9,
    UB_LRU_PERCPU_HASH = 10,
    UB_LPM_TRIE = 11,
    UB_ARRAY_OF_MAPS = 12,
    UB_HASH_OF_MAPS = 13,
    UB_QUEUE = 22,
    UB_STACK = 23,
    UB_RINGBUF = 27,
};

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

/* Inlined, a loop over a copy outside the box must vanish, so that the copy becomes registers. */
#ifdef UB_INLINED
#define UB_UNROLLED _Pragma("unroll")
#else
#define UB_UNROLLED
#endif

/* As memmove. Inlined, the size is a small constant, and one end is a copy outside the box. */
static inline void ub_copy(void *to, const void *from, uint32_t size)
{
#ifdef UB_INLINED
    uint32_t at = size / 8 * 8;
    UB_UNROLLED
    for (uint32_t i = 0; i < size / 8; i++)
        ((ub_box_u64 *)to)[i] = ((const ub_box_u64 *)from)[i];
    if (size & 4)
        *(ub_box_u32 *)(to + at) = *(const ub_box_u32 *)(from + at);
    UB_UNROLLED
    for (at += size & 4; at < size; at++)
        ((uint8_t *)to)[at] = ((const uint8_t *)from)[at];
#else
    memmove(to, from, ub_hide(size));
#endif
}

static inline void ub_clear(void *to, uint32_t size)
{
#ifdef UB_INLINED
    UB_UNROLLED
    for (uint32_t i = 0; i < size; i++)
        ((uint8_t *)to)[i] = 0;
#else
    memset(to, 0, ub_hide(size));
#endif
}

static inline uint32_t ub_value_stride(const struct ub_layout *map)
{
    return ub_round_up(map->value_size, 8);
}
