/* What a peer in this process needs around its programs: maps, and the timed loop over packets.
 * Its bursts and formats are those of the runtime's console/batch_commands.c. */
#define _GNU_SOURCE
#include "packet.h"

#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BURST = 64, AREA = 256 + 65534 };

static void *reserve(size_t size, int flags)
{
    flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static size_t map_size(struct shape shape)
{
    size_t size = (shape.entries + 1) * padded(shape.value_size);
    if (is_hash(shape))
        size = (slot_mask(shape) + 1ULL) * slot_size(shape);
    else if (shape.type == BPF_MAP_TYPE_LPM_TRIE)
        size += 4 * (TRIE_ROOT + 256ULL * shape.entries * (shape.key_size - 6));
    else if (shape.type == BPF_MAP_TYPE_RINGBUF)
        size = 2ULL * shape.entries;
    return sizeof(struct map) + size;
}

struct map *peer_map(__u32 type, __u32 key_size, __u32 value_size, __u32 entries)
{
    struct shape shape = {type, key_size, value_size, entries};
    struct map *map = reserve(map_size(shape), 0);
    if (map) {
        madvise(map, map_size(shape), MADV_HUGEPAGE);
        map->shape = shape;
    }
    return map;
}

void peer_free(struct map *map)
{
    munmap(map, map_size(map->shape));
}

void *peer_data(struct map *map)
{
    return map->data;
}

/* Shorter prefixes must come first. */
static void trie_insert(struct map *map, const __u8 *key, const void *value)
{
    __u32 *trie = trie_of(map, map->shape);
    __u32 length = read_bytes(key, 4);
    __u32 place = key[4] << 8 | key[5];
    __u32 bits = 16;
    for (; bits < length; bits += 8) {
        if (!(trie[place] & TRIE_BRANCH)) {
            __u32 node = TRIE_ROOT + 256 * map->hand++;
            for (__u32 i = 0; i < 256; i++)
                trie[node + i] = trie[place];
            trie[place] = TRIE_BRANCH | node;
        }
        place = trie[place] - TRIE_BRANCH + key[4 + bits / 8];
    }
    memcpy(array_at(map, map->shape, ++map->count), value, map->shape.value_size);
    for (__u32 i = 0; i < 1U << (bits - length); i++)
        trie[place + i] = map->count;
}

/* Each entry is a key and then its value. */
void peer_fill(struct map *map, const __u8 *entries, size_t size)
{
    struct shape shape = map->shape;
    for (const __u8 *key = entries; key < entries + size;
         key += shape.key_size + shape.value_size) {
        if (shape.type == BPF_MAP_TYPE_LPM_TRIE)
            trie_insert(map, key, key + shape.key_size);
        else if (shape.key_size)
            map_update(map, shape, key, key + shape.key_size, BPF_ANY);
        else
            map_push(map, shape, key);
    }
}

/* Of a hash map or an array. */
size_t peer_dump(struct map *map, __u8 *entries)
{
    struct shape shape = map->shape;
    __u8 *to = entries;
    for (__u32 i = 0; i <= (is_hash(shape) ? slot_mask(shape) : shape.entries - 1); i++) {
        const __u32 *key = is_hash(shape) ? slot_at(map, shape, i) + 1 : &i;
        if (!is_hash(shape) || key[-1]) {
            to = mempcpy(to, key, shape.key_size);
            to = mempcpy(to, map_lookup(map, shape, key), shape.value_size);
        }
    }
    return to - entries;
}

/* Empties a ring buffer, and puts its records end to end. */
size_t peer_drain(struct map *map, __u8 *records)
{
    __u8 *to = records;
    while (map->tail < map->head) {
        const __u32 *header = (__u32 *)(map->data + (map->tail & (map->shape.entries - 1)));
        to = mempcpy(to, header + 2, *header);
        map->tail += 8 + padded(*header);
    }
    return to - records;
}

static __u64 clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

struct slot {
    __u32 data, end, value;
};

INLINE __u64 run_each(entry *program, struct slot *slot, struct slot *last, _Bool uses_packet)
{
    struct context context = {0};
    __u64 before = clock_ns();
    __u64 start = clock_ns();
    for (; slot < last; slot++) {
        context.xdp.data = context.xdp.data_meta = slot->data;
        context.xdp.data_end = slot->end;
        if (uses_packet)
            context.floor = slot->data - HEADROOM;
        slot->value = program(&context, sizeof(context));
        if (uses_packet) {
            for (entry *next; (next = context.next);) {
                context.next = NULL;
                slot->value = next(&context, sizeof(context));
            }
            context.tail_calls = 0;
            slot->data = context.xdp.data;
        }
    }
    __u64 ns = clock_ns() - start;
    return start - before < ns ? ns - (start - before) : 0;
}

/* Returns the nanoseconds of all runs. `uses_packet` says whether a helper takes the context. */
__u64 peer_run(entry *program, _Bool uses_packet, const __u8 *packets, size_t size, __u8 *results,
               size_t *results_size)
{
    static __u32 area;
    area = area ? area : (long)reserve(AREA, MAP_32BIT);
    __u8 *to = results;
    __u64 ns = 0;
    for (const __u8 *from = packets; from < packets + size;) {
        struct slot slots[BURST];
        struct slot *last = slots;
        for (__u32 data = area + 256; last < slots + BURST && from < packets + size; last++) {
            __u32 length = read_bytes(from, 4);
            if (data + length > area + AREA)
                break;
            memcpy((void *)(long)data, from + 4, length);
            from += 4 + length;
            *last = (struct slot){data, data + length};
            data = (data + length + 256 + 63) & ~63U;
        }
        ns += uses_packet ? run_each(program, slots, last, 1) : run_each(program, slots, last, 0);
        for (struct slot *slot = slots; slot < last; slot++) {
            to = mempcpy(to, (__u32[]){slot->value, 0, slot->end - slot->data}, 12);
            to = mempcpy(to, (void *)(long)slot->data, slot->end - slot->data);
        }
    }
    *results_size = to - results;
    return ns;
}
