/* Maps for the peers, as fast as we know how to make them when every caller is trusted.
 *
 * They share nothing with the runtime, so tuning that does not move the yardstick. Each function
 * takes the map's shape by value, and is specialised to whatever of it the compiler knows. */
#pragma once

#include <linux/bpf.h>
#include <linux/errno.h>

#define INLINE static inline __attribute__((always_inline))

struct shape {
    __u32 type, key_size, value_size, entries;
};

struct map {
    struct shape shape;
    __u32 count;
    __u32 hand;       /* a queue's first entry, or where the search for an entry to evict goes on */
    __u64 head, tail; /* a ring buffer's */
    _Alignas(64) __u8 data[];
};

INLINE __u64 padded(__u64 size)
{
    return (size + 7) & ~7ULL;
}

INLINE __u64 read_bytes(const void *from, __u32 size)
{
    __u64 word = 0;
    __builtin_memcpy(&word, from, size);
    return word;
}

INLINE _Bool is_lru(struct shape shape)
{
    return shape.type == BPF_MAP_TYPE_LRU_HASH || shape.type == BPF_MAP_TYPE_LRU_PERCPU_HASH;
}

INLINE _Bool is_hash(struct shape shape)
{
    return shape.type == BPF_MAP_TYPE_HASH || shape.type == BPF_MAP_TYPE_PERCPU_HASH ||
           is_lru(shape);
}

/* A hash map probes linearly, in a table that is at most a quarter full. A slot is a state, the key
 * and the value, so most lookups touch one cache line. */
enum { EMPTY, LIVE, RECENT };

INLINE __u32 slot_mask(struct shape shape)
{
    return ~0U >> __builtin_clz(4 * shape.entries - 1);
}

INLINE __u64 value_offset(struct shape shape)
{
    return padded(4 + shape.key_size);
}

INLINE __u64 slot_size(struct shape shape)
{
    return value_offset(shape) + padded(shape.value_size);
}

INLINE __u32 *slot_at(struct map *map, struct shape shape, __u32 index)
{
    return (__u32 *)(map->data + (index & slot_mask(shape)) * slot_size(shape));
}

INLINE __u32 hash_key(struct shape shape, const __u8 *key)
{
    __u32 hash = 0;
    __u32 at = 0;
    for (; at + 8 <= shape.key_size; at += 8)
        hash = __builtin_ia32_crc32di(hash, read_bytes(key + at, 8));
    for (; at + 4 <= shape.key_size; at += 4)
        hash = __builtin_ia32_crc32si(hash, read_bytes(key + at, 4));
    for (; at + 2 <= shape.key_size; at += 2)
        hash = __builtin_ia32_crc32hi(hash, read_bytes(key + at, 2));
    return at < shape.key_size ? __builtin_ia32_crc32qi(hash, key[at]) : hash;
}

/* In words, since a vector load of a key that was just written would stall. */
INLINE _Bool same_key(struct shape shape, const __u8 *left, const __u8 *right)
{
    __u32 at = 0;
    for (; at + 8 <= shape.key_size; at += 8)
        if (read_bytes(left + at, 8) != read_bytes(right + at, 8))
            return 0;
    return !__builtin_memcmp(left + at, right + at, shape.key_size - at);
}

/* The index of the key's slot, or of the empty one that it would get. */
INLINE __u32 probe(struct map *map, struct shape shape, const void *key)
{
    for (__u32 index = hash_key(shape, key);; index++) {
        __u32 *slot = slot_at(map, shape, index);
        if (!*slot || __builtin_expect(same_key(shape, (__u8 *)(slot + 1), key), 1))
            return index;
    }
}

INLINE void *hash_lookup(struct map *map, struct shape shape, const void *key)
{
    for (__u32 index = hash_key(shape, key);; index++) {
        __u32 *slot = slot_at(map, shape, index);
        if (!*slot)
            return 0;
        if (__builtin_expect(same_key(shape, (__u8 *)(slot + 1), key), 1)) {
            if (is_lru(shape))
                *slot = RECENT;
            return (__u8 *)slot + value_offset(shape);
        }
    }
}

/* Moves later entries back over the gap, so there are no tombstones. */
INLINE void vacate(struct map *map, struct shape shape, __u32 gap)
{
    __u32 *slot = 0;
    for (__u32 index = gap + 1; *(slot = slot_at(map, shape, index)); index++) {
        __u32 home = hash_key(shape, (__u8 *)(slot + 1));
        if (((index - home) & slot_mask(shape)) >= index - gap) {
            __builtin_memcpy(slot_at(map, shape, gap), slot, slot_size(shape));
            gap = index;
        }
    }
    *slot_at(map, shape, gap) = EMPTY;
    map->count--;
}

/* The hand takes long strides. Going slot by slot would crowd the entries in front of it. */
INLINE void evict(struct map *map, struct shape shape)
{
    for (;;) {
        __u32 *slot = slot_at(map, shape, map->hand += 0x9e3779b9);
        if (*slot == LIVE)
            return vacate(map, shape, map->hand);
        *slot >>= 1;
    }
}

INLINE long hash_update(struct map *map, struct shape shape, const void *key, const void *value,
                        __u64 flags)
{
    __u32 *slot = slot_at(map, shape, probe(map, shape, key));
    if (flags == (*slot ? BPF_NOEXIST : BPF_EXIST))
        return *slot ? -EEXIST : -ENOENT;
    if (!*slot && map->count == shape.entries) {
        if (!is_lru(shape))
            return -E2BIG;
        evict(map, shape);
        slot = slot_at(map, shape, probe(map, shape, key));
    }
    map->count += !*slot;
    *slot = LIVE;
    __builtin_memcpy(slot + 1, key, shape.key_size);
    __builtin_memcpy((__u8 *)slot + value_offset(shape), value, shape.value_size);
    return 0;
}

INLINE long map_delete(struct map *map, struct shape shape, const void *key)
{
    __u32 index = probe(map, shape, key);
    if (!*slot_at(map, shape, index))
        return -ENOENT;
    vacate(map, shape, index);
    return 0;
}

INLINE void *array_at(struct map *map, struct shape shape, __u32 index)
{
    return map->data + index * padded(shape.value_size);
}

/* A trie takes 16 bits and then 8 at a time, with prefixes expanded into the leaves. Its values
 * come first, numbered from 1. It serves lookups of whole addresses. */
enum { TRIE_ROOT = 1 << 16, TRIE_BRANCH = 1U << 31 };

INLINE __u32 *trie_of(struct map *map, struct shape shape)
{
    return array_at(map, shape, shape.entries + 1);
}

INLINE void *trie_lookup(struct map *map, struct shape shape, const __u8 *key)
{
    const __u32 *trie = trie_of(map, shape);
    __u32 found = trie[key[4] << 8 | key[5]];
    for (__u32 at = 6; at < shape.key_size && found & TRIE_BRANCH; at++)
        found = trie[found - TRIE_BRANCH + key[at]];
    return found ? array_at(map, shape, found) : 0;
}

INLINE void *map_lookup(struct map *map, struct shape shape, const void *key)
{
    if (is_hash(shape))
        return hash_lookup(map, shape, key);
    if (shape.type == BPF_MAP_TYPE_LPM_TRIE)
        return trie_lookup(map, shape, key);
    __u32 index = read_bytes(key, 4);
    return index < shape.entries ? array_at(map, shape, index) : 0;
}

INLINE long map_update(struct map *map, struct shape shape, const void *key, const void *value,
                       __u64 flags)
{
    if (is_hash(shape))
        return hash_update(map, shape, key, value, flags);
    void *old = map_lookup(map, shape, key);
    if (!old)
        return -E2BIG;
    __builtin_memcpy(old, value, shape.value_size);
    return 0;
}

INLINE void *queue_at(struct map *map, struct shape shape, __u32 place)
{
    place += map->hand;
    return array_at(map, shape, place < shape.entries ? place : place - shape.entries);
}

INLINE long map_push(struct map *map, struct shape shape, const void *value)
{
    if (map->count == shape.entries)
        return -E2BIG;
    __builtin_memcpy(queue_at(map, shape, map->count++), value, shape.value_size);
    return 0;
}

INLINE long map_pop(struct map *map, struct shape shape, void *value)
{
    if (!map->count)
        return -ENOENT;
    _Bool is_queue = shape.type == BPF_MAP_TYPE_QUEUE;
    map->count--;
    __builtin_memcpy(value, queue_at(map, shape, is_queue ? 0 : map->count), shape.value_size);
    if (is_queue)
        map->hand = map->hand + 1 < shape.entries ? map->hand + 1 : 0;
    return 0;
}

/* A record follows its size. It may run past the end of the ring, into spare memory. */
INLINE void *ring_reserve(struct map *map, __u32 capacity, __u64 size)
{
    if (map->head + 8 + padded(size) - map->tail > capacity)
        return 0;
    __u32 *header = (__u32 *)(map->data + (map->head & (capacity - 1)));
    map->head += 8 + padded(size);
    *header = size | BPF_RINGBUF_BUSY_BIT;
    return header + 2;
}

INLINE void ring_submit(void *record)
{
    ((__u32 *)record)[-2] &= ~BPF_RINGBUF_BUSY_BIT;
}

INLINE long ring_output(struct map *map, __u32 capacity, const void *data, __u64 size)
{
    void *record = ring_reserve(map, capacity, size);
    if (!record)
        return -EAGAIN;
    ring_submit(__builtin_memcpy(record, data, size));
    return 0;
}
