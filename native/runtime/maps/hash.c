/* Hash maps, plain and least-recently-used. hash.h has the layout and the operations. */
#include "hash.h"

#include "map.h"

static const char *check(const struct ub_layout *map)
{
    return map->key_size && map->value_size ? NULL : "its keys or its values are empty";
}

/* The pool has one spare node, with which a full map can still replace a value. */
static uint64_t memory(const struct ub_layout *map)
{
    return ub_hash_pool_start(map) + ((uint64_t)map->max_entries + 1) * ub_hash_node_size(map);
}

static int remove(const struct ub_layout *map, const uint64_t *key)
{
    return ub_hash_remove(map, key);
}

static int update(const struct ub_map *map, const uint64_t *key, const void *value, uint64_t flags)
{
    return ub_hash_store(&map->layout, map->type->id, key, value, map->layout.value_size, flags);
}

/* A position is a bucket, so an entry that stays in the map is dumped exactly once. */
static bool dump(const struct ub_map *map, uint32_t position, struct ub_visitor *visitor)
{
    const struct ub_layout *layout = &map->layout;
    if (position >= ub_hash_buckets(layout))
        return false;
    uint32_t bucket = layout->offset + (uint32_t)sizeof(struct ub_hash_header) + 4 * position;
    uint32_t offset = *ub_word(layout->box, bucket);
    for (int step = 0; offset && step < UB_MAX_CHAIN; step++) {
        const struct ub_hash_node *node = ub_hash_node(layout, offset);
        visitor->visit(visitor, node->key, ub_at(layout->box, ub_hash_value(layout, offset)));
        offset = node->next;
    }
    return true;
}

const struct ub_map_operations ub_hash_operations = {
    .check = check,
    .memory = memory,
    .lookup = ub_hash_lookup,
    .update = update,
    .remove = remove,
    .dump = dump,
};

const struct ub_map_operations ub_lru_operations = {
    .check = check,
    .memory = memory,
    .lookup = ub_lru_lookup,
    .update = update,
    .remove = remove,
    .dump = dump,
};
