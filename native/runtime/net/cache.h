/* A hash table with a fixed number of rows, which knows the row that was renewed longest ago. */
#pragma once

#include "memory.h"

struct ub_cache_key {
    uint64_t low;
    uint64_t high;
};

/* The first member of a user's own rows. */
struct ub_row {
    struct ub_cache_key key;
    struct ub_row *next; /* in its bucket, or among the free */
    uint64_t renewed;
    struct ub_row *older;
    struct ub_row *newer;
};

struct ub_cache {
    struct ub_row **buckets;
    uint64_t seeds[2]; /* so that a sender cannot choose keys that collide */
    uint32_t shift;
    uint32_t count;
    uint64_t evictions;
    size_t row_size;
    struct ub_row *free;
    struct ub_row ends; /* closes the ring of ages */
};

/* The zeroed bytes that ub_cache_init needs. It must have at least one row. */
size_t ub_cache_size(uint32_t rows, size_t row_size);
void ub_cache_init(struct ub_cache *cache, void *memory, uint32_t rows, size_t row_size);
/* For a key that it does not have, when a row is free. The user's part of the row is zeroed. */
void *ub_cache_add(struct ub_cache *cache, struct ub_cache_key key, uint64_t now);
void ub_cache_remove(struct ub_cache *cache, struct ub_row *row);
/* Renews the key's row, or adds one. If none is free, the oldest makes way. */
void *ub_cache_put(struct ub_cache *cache, struct ub_cache_key key, uint64_t now);

static inline struct ub_row **ub_cache_bucket(const struct ub_cache *cache, struct ub_cache_key key)
{
    uint64_t hash = key.low * cache->seeds[0] + key.high * cache->seeds[1];
    return &cache->buckets[hash >> cache->shift];
}

/* NULL if it has no such row. */
static inline void *ub_cache_find(const struct ub_cache *cache, struct ub_cache_key key)
{
    struct ub_row *row = *ub_cache_bucket(cache, key);
    while (row && (row->key.low != key.low || row->key.high != key.high))
        row = row->next;
    return row;
}

/* NULL if it is empty. */
static inline void *ub_cache_oldest(const struct ub_cache *cache)
{
    return cache->count ? cache->ends.newer : NULL;
}

/* When the oldest row will have lasted this long. UINT64_MAX if it is empty. */
static inline uint64_t ub_cache_due(const struct ub_cache *cache, uint64_t lifetime)
{
    return cache->count ? cache->ends.newer->renewed + lifetime : UINT64_MAX;
}
