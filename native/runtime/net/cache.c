#include "cache.h"

/* There are more buckets than rows. */
static uint32_t shift_for(uint32_t rows)
{
    return __builtin_clzll(rows | 1);
}

static size_t buckets_size(uint32_t rows)
{
    return sizeof(struct ub_row *) << (64 - shift_for(rows));
}

size_t ub_cache_size(uint32_t rows, size_t row_size)
{
    return buckets_size(rows) + rows * row_size;
}

static void push(struct ub_row **list, struct ub_row *row)
{
    row->next = *list;
    *list = row;
}

void ub_cache_init(struct ub_cache *cache, void *memory, uint32_t rows, size_t row_size)
{
    *cache = (struct ub_cache){.buckets = (struct ub_row **)memory,
                               .seeds = {unibpf_port_random() | 1, unibpf_port_random() | 1},
                               .shift = shift_for(rows),
                               .row_size = row_size,
                               .ends = {.older = &cache->ends, .newer = &cache->ends}};
    uint8_t *first = (uint8_t *)memory + buckets_size(rows);
    while (rows--)
        push(&cache->free, (struct ub_row *)(first + rows * row_size));
}

static void join_ages(struct ub_cache *cache, struct ub_row *row, uint64_t now)
{
    row->renewed = now;
    row->older = cache->ends.older;
    row->newer = &cache->ends;
    row->older->newer = row->newer->older = row;
}

static void leave_ages(const struct ub_row *row)
{
    row->older->newer = row->newer;
    row->newer->older = row->older;
}

void *ub_cache_add(struct ub_cache *cache, struct ub_cache_key key, uint64_t now)
{
    struct ub_row *row = cache->free;
    cache->free = row->next;
    memset(row, 0, cache->row_size);
    row->key = key;
    push(ub_cache_bucket(cache, key), row);
    join_ages(cache, row, now);
    cache->count++;
    return row;
}

void ub_cache_remove(struct ub_cache *cache, struct ub_row *row)
{
    struct ub_row **link = ub_cache_bucket(cache, row->key);
    while (*link != row)
        link = &(*link)->next;
    *link = row->next;
    leave_ages(row);
    push(&cache->free, row);
    cache->count--;
}

void *ub_cache_put(struct ub_cache *cache, struct ub_cache_key key, uint64_t now)
{
    struct ub_row *row = ub_cache_find(cache, key);
    if (row) {
        leave_ages(row);
        join_ages(cache, row, now);
        return row;
    }
    if (!cache->free) {
        ub_cache_remove(cache, cache->ends.newer);
        cache->evictions++;
    }
    return ub_cache_add(cache, key, now);
}
