/* Hash maps, plain and least-recently-used. hash.h has the layout and the lookup. */
#include "hash.h"

#include "map.h"

static struct ub_hash_header *header_of(const struct ub_layout *map)
{
    return (struct ub_hash_header *)ub_at(map->box, map->offset);
}

static uint32_t node_size(const struct ub_layout *map)
{
    return ub_hash_value(map, 0) + ub_value_stride(map);
}

static uint64_t pool_start(const struct ub_layout *map)
{
    return sizeof(struct ub_hash_header) + 4 * (uint64_t)ub_hash_buckets(map);
}

static uint32_t pool_node(const struct ub_layout *map, uint32_t index)
{
    return map->offset + pool_start(map) + (uint64_t)index * node_size(map);
}

static const char *check(const struct ub_layout *map)
{
    return map->key_size && map->value_size ? NULL : "its keys or its values are empty";
}

/* The pool has one spare node, with which a full map can still replace a value. */
static uint64_t memory(const struct ub_layout *map)
{
    return pool_start(map) + ((uint64_t)map->max_entries + 1) * node_size(map);
}

static uint32_t take_node(const struct ub_layout *map)
{
    struct ub_hash_header *header = header_of(map);
    uint32_t node = header->free;
    header->count++;
    if (!node)
        return pool_node(map, header->fresh++);
    header->free = ub_hash_node(map, node)->next;
    return node;
}

static void unlink_node(const struct ub_layout *map, uint32_t link, uint32_t offset)
{
    struct ub_hash_header *header = header_of(map);
    struct ub_hash_node *node = ub_hash_node(map, offset);
    *ub_word(map->box, link) = node->next;
    node->state = UB_NODE_FREE;
    node->next = header->free;
    header->free = offset;
    header->count--;
}

static int remove_key(const struct ub_layout *map, const ub_box_u64 *key)
{
    uint32_t link = 0;
    uint32_t node = ub_hash_find(map, key, &link);
    if (!node)
        return -UB_ENOENT;
    unlink_node(map, link, node);
    return 0;
}

static int remove(const struct ub_layout *map, const uint64_t *key)
{
    return remove_key(map, key);
}

/* The clock algorithm: a hand passes over the pool, and spares once each node that was used since
 * it last came by. It stops sparing after a while, so that an update takes bounded time. */
static void evict(const struct ub_layout *map)
{
    struct ub_hash_header *header = header_of(map);
    for (int step = 0; step < UB_MAX_CHAIN + 2; step++) {
        uint32_t index = header->hand % (map->max_entries + 1);
        struct ub_hash_node *node = ub_hash_node(map, pool_node(map, index));
        header->hand = index + 1;
        if (node->state == UB_NODE_RECENT && step < UB_MAX_CHAIN) {
            node->state = UB_NODE_LIVE;
        } else if (node->state != UB_NODE_FREE) {
            remove_key(map, node->key);
            return;
        }
    }
}

int ub_hash_store(const struct ub_map *map, const uint64_t *key, const void *value, uint32_t size,
                  uint64_t flags)
{
    const struct ub_layout *layout = &map->layout;
    enum ub_map_type_id type = map->type->id;
    bool evicts = map->type->operations == &ub_lru_operations;
    uint32_t link = 0;
    uint32_t old = ub_hash_find(layout, key, &link);
    if (flags > UB_EXIST)
        return -UB_EINVAL;
    if (flags == (old ? UB_NOEXIST : UB_EXIST))
        return old ? -UB_EEXIST : -UB_ENOENT;
    if (old && (type == UB_PERCPU_HASH || type == UB_LRU_PERCPU_HASH)) {
        ub_hash_node(layout, old)->state = UB_NODE_RECENT;
        memmove(ub_at(layout->box, ub_hash_value(layout, old)), value, size);
        return 0;
    }
    bool full = !old && header_of(layout)->count >= layout->max_entries;
    if (!link || (full && !evicts))
        return -UB_E2BIG;

    /* As in Linux, the new value gets a new node: a pointer to the old value still shows it. */
    uint32_t offset = take_node(layout);
    struct ub_hash_node *node = ub_hash_node(layout, offset);
    memmove(ub_at(layout->box, ub_hash_value(layout, offset)), value, size);
    for (uint32_t i = 0; i < ub_key_words(layout); i++)
        node->key[i] = key[i];
    if (old)
        unlink_node(layout, link, old);
    node->next = *ub_word(layout->box, link);
    *ub_word(layout->box, link) = offset;
    node->state = UB_NODE_FREE; /* for now, so that it is not the one evicted */
    if (full)
        evict(layout);
    node->state = old ? UB_NODE_RECENT : UB_NODE_LIVE;
    return 0;
}

static int update(const struct ub_map *map, const uint64_t *key, const void *value, uint64_t flags)
{
    return ub_hash_store(map, key, value, map->layout.value_size, flags);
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
