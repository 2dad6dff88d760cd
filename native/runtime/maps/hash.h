/* A hash map is a header, a power of two of buckets, and a pool of nodes that never move.
 * Each bucket is the box offset of the first node in its chain, or 0. */
#pragma once

#include "layout.h"

struct ub_hash_header {
    ub_box_u32 count;
    ub_box_u32 free;  /* the first node that was given back */
    ub_box_u32 fresh; /* how many nodes of the pool were ever used */
    ub_box_u32 hand;  /* where the search for a node to evict goes on */
};

/* Followed by the value. */
struct ub_hash_node {
    ub_box_u32 next;
    ub_box_u32 state;
    ub_box_u64 key[];
};

enum { UB_NODE_FREE, UB_NODE_LIVE, UB_NODE_RECENT };

/* Bounds the walk of a corrupted chain. With a secret seed and no more entries than buckets, an
 * honest chain never comes near it. */
enum { UB_MAX_CHAIN = 64 };

static inline uint32_t ub_hash_buckets(const struct ub_layout *map)
{
    /* Each step along a chain is a branch that is hard to predict, so most buckets stay empty. */
    uint32_t least = (uint32_t)2 << (31 - __builtin_clz((map->max_entries - 1) | 1));
    return least <= 1 << 16 ? 4 * least : least <= 1 << 24 ? 2 * least : least;
}

static inline uint32_t ub_hash_value(const struct ub_layout *map, uint32_t node)
{
    return node + (uint32_t)sizeof(struct ub_hash_node) + 8 * ub_key_words(map);
}

static inline struct ub_hash_node *ub_hash_node(const struct ub_layout *map, uint32_t node)
{
    return (struct ub_hash_node *)ub_at(map->box, node);
}

static inline uint32_t ub_hash_of(const struct ub_layout *map, const ub_box_u64 *key)
{
    uint64_t hash = map->seed;
    for (uint32_t i = 0; i < ub_key_words(map); i++) {
        unsigned __int128 product = (unsigned __int128)(hash ^ key[i]) * 0x9e3779b97f4a7c15;
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return hash;
}

/* Returns the offset of the key's bucket. */
static inline uint32_t ub_hash_bucket(const struct ub_layout *map, const ub_box_u64 *key)
{
    uint32_t index = ub_hash_of(map, key) & (ub_hash_buckets(map) - 1);
    return map->offset + (uint32_t)sizeof(struct ub_hash_header) + 4 * index;
}

/* Returns the key's node, or 0. `*link` is left at the word that points to it, or that ends the
 * chain; it is 0 if the chain is too long. */
static inline uint32_t ub_hash_find(const struct ub_layout *map, const ub_box_u64 *key,
                                    uint32_t *link)
{
    *link = ub_hash_bucket(map, key);
    uint32_t offset = *ub_word(map->box, *link);
#pragma GCC unroll 1
    for (int step = 0; step < UB_MAX_CHAIN; step++) {
        if (!offset)
            return 0;
        const struct ub_hash_node *node = ub_hash_node(map, offset);
        uint64_t difference = 0;
        for (uint32_t i = 0; i < ub_key_words(map); i++)
            difference |= node->key[i] ^ key[i];
        if (__builtin_expect(!difference, 1))
            return offset;
        *link = offset;
        offset = node->next;
    }
    return *link = 0;
}

static inline uint32_t ub_hash_lookup(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t link = 0;
    uint32_t node = ub_hash_find(map, key, &link);
    return node ? ub_hash_value(map, node) : 0;
}

static inline uint32_t ub_lru_lookup(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t link = 0;
    uint32_t node = ub_hash_find(map, key, &link);
    if (!node)
        return 0;
    ub_hash_node(map, node)->state = UB_NODE_RECENT;
    return ub_hash_value(map, node);
}

static inline struct ub_hash_header *ub_hash_header(const struct ub_layout *map)
{
    return (struct ub_hash_header *)ub_at(map->box, map->offset);
}

static inline uint32_t ub_hash_node_size(const struct ub_layout *map)
{
    return ub_hash_value(map, 0) + ub_value_stride(map);
}

static inline uint64_t ub_hash_pool_start(const struct ub_layout *map)
{
    return sizeof(struct ub_hash_header) + 4 * (uint64_t)ub_hash_buckets(map);
}

static inline uint32_t ub_hash_pool_node(const struct ub_layout *map, uint32_t index)
{
    return map->offset + ub_hash_pool_start(map) + (uint64_t)index * ub_hash_node_size(map);
}

static inline uint32_t ub_hash_take_node(const struct ub_layout *map)
{
    struct ub_hash_header *header = ub_hash_header(map);
    uint32_t node = header->free;
    header->count++;
    if (!node)
        return ub_hash_pool_node(map, header->fresh++);
    header->free = ub_hash_node(map, node)->next;
    return node;
}

static inline void ub_hash_unlink(const struct ub_layout *map, uint32_t link, uint32_t offset)
{
    struct ub_hash_header *header = ub_hash_header(map);
    struct ub_hash_node *node = ub_hash_node(map, offset);
    *ub_word(map->box, link) = node->next;
    node->state = UB_NODE_FREE;
    node->next = header->free;
    header->free = offset;
    header->count--;
}

static inline int ub_hash_remove(const struct ub_layout *map, const ub_box_u64 *key)
{
    uint32_t link = 0;
    uint32_t node = ub_hash_find(map, key, &link);
    if (!node)
        return -UB_ENOENT;
    ub_hash_unlink(map, link, node);
    return 0;
}

/* The clock algorithm: a hand passes over the pool, and spares once each node that was used since
 * it last came by. It stops sparing after a while, so that an update takes bounded time. */
static inline void ub_hash_evict(const struct ub_layout *map)
{
    struct ub_hash_header *header = ub_hash_header(map);
#pragma GCC unroll 1
    for (int step = 0; step < UB_MAX_CHAIN + 2; step++) {
        uint32_t index = header->hand % (map->max_entries + 1);
        struct ub_hash_node *node = ub_hash_node(map, ub_hash_pool_node(map, index));
        header->hand = index + 1;
        if (node->state == UB_NODE_RECENT && step < UB_MAX_CHAIN) {
            node->state = UB_NODE_LIVE;
        } else if (node->state != UB_NODE_FREE) {
            ub_hash_remove(map, node->key);
            return;
        }
    }
}

/* An update that fills only the first `size` bytes of the value. */
static inline int ub_hash_store(const struct ub_layout *map, enum ub_map_type_id type,
                                const uint64_t *key, const void *value, uint32_t size,
                                uint64_t flags)
{
    bool evicts = type == UB_LRU_HASH || type == UB_LRU_PERCPU_HASH;
    uint32_t link = 0;
    uint32_t old = ub_hash_find(map, key, &link);
    if (flags > UB_EXIST)
        return -UB_EINVAL;
    if (flags == (old ? UB_NOEXIST : UB_EXIST))
        return old ? -UB_EEXIST : -UB_ENOENT;
    if (old && (type == UB_PERCPU_HASH || type == UB_LRU_PERCPU_HASH)) {
        ub_hash_node(map, old)->state = UB_NODE_RECENT;
        ub_copy(ub_at(map->box, ub_hash_value(map, old)), value, size);
        return 0;
    }
    bool full = !old && ub_hash_header(map)->count >= map->max_entries;
    if (!link || (full && !evicts))
        return -UB_E2BIG;

    /* As in Linux, the new value gets a new node: a pointer to the old value still shows it. */
    uint32_t offset = ub_hash_take_node(map);
    struct ub_hash_node *node = ub_hash_node(map, offset);
    ub_copy(ub_at(map->box, ub_hash_value(map, offset)), value, size);
    for (uint32_t i = 0; i < ub_key_words(map); i++)
        node->key[i] = key[i];
    if (old)
        ub_hash_unlink(map, link, old);
    node->next = *ub_word(map->box, link);
    *ub_word(map->box, link) = offset;
    node->state = UB_NODE_FREE; /* for now, so that it is not the one evicted */
    if (full)
        ub_hash_evict(map);
    node->state = old ? UB_NODE_RECENT : UB_NODE_LIVE;
    return 0;
}
