#include "lpm.h"

#include "map.h"

static const char *check(const struct ub_layout *map)
{
    if (map->key_size <= 4 || map->key_size > 4 + UB_LPM_MAX_ADDRESS)
        return "its keys must be a 4-byte prefix length and an address of up to 256 bytes";
    return map->value_size ? NULL : "its values are empty";
}

static uint64_t memory(const struct ub_layout *map)
{
    struct ub_layout hash = ub_lpm_hash(map);
    return sizeof(struct ub_lpm_header) + ub_lpm_hints(map) + ub_hash_operations.memory(&hash);
}

static void count(const struct ub_layout *map, uint32_t length, int change)
{
    ub_box_u32 *entries = UB_LPM_AT(map, ub_box_u32, entries, length);
    uint8_t *in_use = UB_LPM_AT(map, uint8_t, in_use, ub_lpm_group(length));
    uint8_t bit = ub_lpm_bit(length);
    *entries += change;
    *in_use = (*in_use & ~bit) | (*entries ? bit : 0);
}

/* A prefix that ends before the middle of its last byte covers up to eight hints. */
static void add_hints(const struct ub_layout *map, const uint64_t *key, uint32_t length)
{
    uint32_t hinted = ub_lpm_hinted(ub_lpm_group(length));
    uint32_t known = ub_min(length, hinted);
    uint64_t *masked = ub_lpm_mask(map, key, known);
    masked[0] += hinted - known;
    for (uint32_t left = 1U << (hinted - known) % 4; left; left--) {
        *ub_lpm_hint(map, masked) |= ub_lpm_bit(length);
        *UB_LPM_AT(map, uint8_t, masked, 4 + hinted / 8) += 0x10;
    }
}

static int update(const struct ub_map *map, const uint64_t *key, const void *value, uint64_t flags)
{
    uint32_t length = key[0];
    if (length > ub_lpm_address_bits(&map->layout))
        return -UB_EINVAL;
    const uint64_t *masked = ub_lpm_mask(&map->layout, key, length);

    /* The hash map copies only the value, into a node that also has room for the key. */
    struct ub_map hash = {.layout = ub_lpm_hash(&map->layout), .type = map->type};
    bool added = !ub_hash_lookup(&hash.layout, masked);
    int error =
        ub_hash_store(&hash.layout, UB_LPM_TRIE, masked, value, map->layout.value_size, flags);
    if (error)
        return error == -UB_E2BIG ? -UB_ENOSPC : error;
    uint32_t stored = ub_hash_lookup(&hash.layout, masked);
    memcpy(ub_at(map->layout.box, stored + map->layout.value_size), key, map->layout.key_size);
    count(&map->layout, length, added);
    add_hints(&map->layout, key, length);
    return 0;
}

static int remove(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t length = key[0];
    if (length > ub_lpm_address_bits(map))
        return -UB_EINVAL;
    struct ub_layout hash = ub_lpm_hash(map);
    int error = ub_hash_operations.remove(&hash, ub_lpm_mask(map, key, length));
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
    struct ub_map hash = {.layout = ub_lpm_hash(&map->layout), .type = map->type};
    struct unmasker unmasker = {{unmask}, visitor, map->layout.value_size};
    return ub_hash_operations.dump(&hash, position, &unmasker.base);
}

const struct ub_map_operations ub_lpm_operations = {
    .check = check,
    .memory = memory,
    .lookup = ub_lpm_lookup,
    .update = update,
    .remove = remove,
    .dump = dump,
};
