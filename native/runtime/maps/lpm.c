/* Longest-prefix match. A key is a 32-bit prefix length, then an address, high bits first.
 *
 * It is one hash map of masked keys, and a lookup tries each prefix length that is in use, longest
 * first. Real tables use few lengths, so this touches less memory than a walk down a trie. */
#include "hash.h"
#include "map.h"

enum { MAX_ADDRESS = 256, MAX_BITS = 8 * MAX_ADDRESS };

/* Followed by the hash map. Each of its values is followed by the key as it was given. */
struct lengths {
    ub_box_u64 in_use[MAX_BITS / 64 + 1];
    ub_box_u32 entries[MAX_BITS + 2];
    uint64_t masked[(4 + MAX_ADDRESS + 7) / 8]; /* the key being looked for */
};

/* An index comes from a key, so the sum wraps around in the box. */
#define LENGTHS_AT(map, type, array, index)                                                        \
    ((type *)ub_at((map)->box,                                                                     \
                   (map)->offset + offsetof(struct lengths, array) + (index) * sizeof(type)))

static struct ub_layout hash_of(const struct ub_layout *map)
{
    struct ub_layout hash = *map;
    hash.offset += sizeof(struct lengths);
    hash.value_size += map->key_size;
    return hash;
}

static uint32_t address_bits(const struct ub_layout *map)
{
    return 8 * (map->key_size - 4);
}

static const uint64_t *mask(const struct ub_layout *map, const uint64_t *key, uint32_t length)
{
    uint64_t *masked = LENGTHS_AT(map, uint64_t, masked, 0);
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

static const char *check(const struct ub_layout *map)
{
    if (map->key_size <= 4 || map->key_size > 4 + MAX_ADDRESS)
        return "its keys must be a 4-byte prefix length and an address of up to 256 bytes";
    return map->value_size ? NULL : "its values are empty";
}

static uint64_t memory(const struct ub_layout *map)
{
    struct ub_layout hash = hash_of(map);
    return sizeof(struct lengths) + ub_hash_operations.memory(&hash);
}

static uint32_t lookup(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t longest = key[0];
    if (longest > address_bits(map))
        return 0;
    struct ub_layout hash = hash_of(map);
    uint64_t allowed = UINT64_MAX >> (63 - longest % 64);
    /* A return from inside the loops would leave the result undefined on a mispredicted path. */
    uint32_t value = 0;
    for (uint32_t word = longest / 64 + 1; !value && word--; allowed = UINT64_MAX) {
        uint64_t left = *LENGTHS_AT(map, ub_box_u64, in_use, word) & allowed;
        while (left && !value) {
            uint32_t bit = 63 - __builtin_clzll(left);
            value = ub_hash_lookup(&hash, mask(map, key, 64 * word + bit));
            left ^= (uint64_t)1 << bit;
        }
    }
    return value;
}

static void count(const struct ub_layout *map, uint32_t length, int change)
{
    ub_box_u32 *entries = LENGTHS_AT(map, ub_box_u32, entries, length);
    ub_box_u64 *in_use = LENGTHS_AT(map, ub_box_u64, in_use, length / 64);
    uint64_t bit = (uint64_t)1 << length % 64;
    *entries += change;
    *in_use = (*in_use & ~bit) | (*entries ? bit : 0);
}

static int update(const struct ub_map *map, const uint64_t *key, const void *value, uint64_t flags)
{
    uint32_t length = key[0];
    if (length > address_bits(&map->layout))
        return -UB_EINVAL;
    const uint64_t *masked = mask(&map->layout, key, length);

    /* The hash map copies only the value, into a node that also has room for the key. */
    struct ub_map hash = {.layout = hash_of(&map->layout), .type = map->type};
    bool added = !ub_hash_lookup(&hash.layout, masked);
    int error = ub_hash_store(&hash, masked, value, map->layout.value_size, flags);
    if (error)
        return error == -UB_E2BIG ? -UB_ENOSPC : error;
    uint32_t stored = ub_hash_lookup(&hash.layout, masked);
    memcpy(ub_at(map->layout.box, stored + map->layout.value_size), key, map->layout.key_size);
    count(&map->layout, length, added);
    return 0;
}

static int remove(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t length = key[0];
    if (length > address_bits(map))
        return -UB_EINVAL;
    struct ub_layout hash = hash_of(map);
    int error = ub_hash_operations.remove(&hash, mask(map, key, length));
    if (!error)
        count(map, length, -1);
    return error;
}

struct unmasker {
    struct ub_visitor base;
    struct ub_visitor *next;
    uint32_t value_size;
};

static void unmask(struct ub_visitor *self, const void *key, const void *value)
{
    struct unmasker *unmasker = (struct unmasker *)self;
    unmasker->next->visit(unmasker->next, (const uint8_t *)value + unmasker->value_size, value);
}

static bool dump(const struct ub_map *map, uint32_t position, struct ub_visitor *visitor)
{
    struct ub_map hash = {.layout = hash_of(&map->layout), .type = map->type};
    struct unmasker unmasker = {{unmask}, visitor, map->layout.value_size};
    return ub_hash_operations.dump(&hash, position, &unmasker.base);
}

const struct ub_map_operations ub_lpm_operations = {
    .check = check,
    .memory = memory,
    .lookup = lookup,
    .update = update,
    .remove = remove,
    .dump = dump,
};
