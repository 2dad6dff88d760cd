/* Longest-prefix match. A key is a 32-bit prefix length, then an address, high bits first.
 *
 * It is one hash map of masked keys, and a lookup tries prefix lengths, longest first. Lengths come
 * in groups of eight that end at a whole byte, such as 17 to 24. A table of hints, by a hash of the
 * address up to the middle of that byte, says which lengths of a group are worth a try. A hint is
 * never taken back: a stale one only costs a try. */
#pragma once

#include "hash.h"

enum { UB_LPM_MAX_ADDRESS = 256 };

/* Followed by the hints, and by the hash map. Each of its values is followed by the key as it was
 * given. In a group's byte, the longest length has the lowest bit. */
struct ub_lpm_header {
    uint8_t in_use[UB_LPM_MAX_ADDRESS + 8];
    ub_box_u32 entries[8 * UB_LPM_MAX_ADDRESS + 2];
    ub_box_u64 masked[(4 + UB_LPM_MAX_ADDRESS + 7) / 8]; /* the key being looked for */
};

/* An index comes from a key, so the sum wraps around in the box. */
#define UB_LPM_AT(map, type, array, index)                                                         \
    ((type *)ub_at((map)->box, (map)->offset + offsetof(struct ub_lpm_header, array) +             \
                                   (index) * sizeof(type)))

/* More would save some tries, but miss the cache. */
static inline uint32_t ub_lpm_hints(const struct ub_layout *map)
{
    uint32_t buckets = ub_hash_buckets(map);
    return buckets <= 1 << 14 ? 4 * buckets : buckets;
}

static inline struct ub_layout ub_lpm_hash(const struct ub_layout *map)
{
    struct ub_layout hash = *map;
    hash.offset += sizeof(struct ub_lpm_header) + ub_lpm_hints(map);
    hash.value_size += map->key_size;
    return hash;
}

static inline uint32_t ub_lpm_address_bits(const struct ub_layout *map)
{
    return 8 * (map->key_size - 4);
}

static inline uint64_t *ub_lpm_mask(const struct ub_layout *map, const uint64_t *key,
                                    uint32_t length)
{
#ifdef UB_INLINED
    uint64_t *masked = (uint64_t *)key + ub_key_words(map); /* the host leaves room there */
#else
    uint64_t *masked = UB_LPM_AT(map, uint64_t, masked, 0);
#endif
    uint32_t keep = 32 + length;
    uint64_t first = key[0] >> 32 << 32 | length;
    for (uint32_t i = 0, words = ub_key_words(map); i < words; i++) {
        uint32_t bits = ub_min(keep, 64);
        uint64_t kept = bits ? __builtin_bswap64(UINT64_MAX << (64 - bits)) : 0;
        masked[i] = (i ? key[i] : first) & kept;
        keep -= bits;
    }
    return masked;
}

static inline uint32_t ub_lpm_group(uint32_t length)
{
    return (length + 7) / 8;
}

static inline uint8_t ub_lpm_bit(uint32_t length)
{
    return 1 << -length % 8;
}

/* The longest of these lengths. Its bit, times a de Bruijn sequence, picks a digit from a list. */
static inline uint32_t ub_lpm_longest(uint32_t group, uint32_t lengths)
{
    return 8 * group - (0x56374210 >> ((lengths & -lengths) * 0x17 >> 3 & 0x1c) & 7);
}

/* How much of an address chooses its hint. */
static inline uint32_t ub_lpm_hinted(uint32_t group)
{
    return group ? 8 * group - 4 : 0;
}

static inline uint8_t *ub_lpm_hint(const struct ub_layout *map, const uint64_t *masked)
{
    uint32_t index = ub_hash_of(map, masked) & (ub_lpm_hints(map) - 1);
    return ub_at(map->box, map->offset + (uint32_t)sizeof(struct ub_lpm_header) + index);
}

/* The lengths of a group that are worth a try for this key. */
static inline uint32_t ub_lpm_likely(const struct ub_layout *map, const uint64_t *key,
                                     uint32_t group)
{
    uint32_t longest = key[0];
    uint32_t lengths = *UB_LPM_AT(map, uint8_t, in_use, group);
    if (group == ub_lpm_group(longest))
        lengths &= -ub_lpm_bit(longest);
    return lengths ? lengths & *ub_lpm_hint(map, ub_lpm_mask(map, key, ub_lpm_hinted(group))) : 0;
}

static inline uint32_t ub_lpm_groups(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t longest = key[0];
    return longest > ub_lpm_address_bits(map) ? 0 : ub_lpm_group(longest) + 1;
}

static inline uint32_t ub_lpm_lookup(const struct ub_layout *map, const uint64_t *key)
{
    struct ub_layout hash = ub_lpm_hash(map);
    /* A return from inside the loops would leave the result undefined on a mispredicted path. */
    uint32_t value = 0;
    for (uint32_t group = ub_lpm_groups(map, key); group-- && !value;)
        for (uint32_t left = ub_lpm_likely(map, key, group); left && !value; left &= left - 1)
            value = ub_hash_lookup(&hash, ub_lpm_mask(map, key, ub_lpm_longest(group, left)));
    return value;
}
