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
    return map->max_entries < 2 ? 2 : (uint32_t)2 << (31 - __builtin_clz(map->max_entries - 1));
}

static inline uint32_t ub_hash_value(const struct ub_layout *map, uint32_t node)
{
    return node + (uint32_t)sizeof(struct ub_hash_node) + 8 * ub_key_words(map);
}

static inline struct ub_hash_node *ub_hash_node(const struct ub_layout *map, uint32_t node)
{
    return (struct ub_hash_node *)ub_at(map->box, node);
}

/* Returns the offset of the key's bucket. */
static inline uint32_t ub_hash_bucket(const struct ub_layout *map, const ub_box_u64 *key)
{
    uint64_t hash = map->seed;
    for (uint32_t i = 0; i < ub_key_words(map); i++) {
        unsigned __int128 product = (unsigned __int128)(hash ^ key[i]) * 0x9e3779b97f4a7c15;
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    uint32_t index = (uint32_t)hash & (ub_hash_buckets(map) - 1);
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

struct ub_map;

/* An update that fills only the first `size` bytes of the value. */
int ub_hash_store(const struct ub_map *map, const uint64_t *key, const void *value, uint32_t size,
                  uint64_t flags);
