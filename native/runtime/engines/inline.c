/* The helpers that the native engine inlines. This is built to LLVM bitcode, not into the runtime;
 * toolchain/native/inline.py says how it is called. Whatever is not here goes through its gate.
 *
 * A loop's budget check can rest on what LLVM concludes from this code. So nothing that a program
 * can do to its box may make any of it undefined: no assumption, overflow or long shift. */
#define UB_INLINED

/* A function that was left as a call would keep this file's flags, not the program's. */
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

#include "helpers/bytes.h"
#include "helpers/resize.h"
#include "maps/array.h"
#include "maps/hash.h"
#include "maps/lpm.h"
#include "maps/queue.h"
#include "maps/ringbuf.h"

#define MAP_HELPER(helper, type, result)                                                           \
    int64_t helper##_##type(uint8_t *, uint32_t, uint64_t, uint32_t, uint32_t, uint32_t,           \
                            const uint64_t *, void *, uint64_t) __asm__("bpf_" #helper "." #type); \
    int64_t helper##_##type(uint8_t *box, uint32_t offset, uint64_t seed, uint32_t key_size,       \
                            uint32_t value_size, uint32_t max_entries, const uint64_t *key,        \
                            void *value, uint64_t flags)                                           \
    {                                                                                              \
        const struct ub_layout *map =                                                              \
            &(struct ub_layout){box, offset, key_size, value_size, max_entries, seed};             \
        return result;                                                                             \
    }

static inline uint32_t held_at(const struct ub_layout *map, uint32_t value)
{
    return value ? *ub_word(map->box, value) : 0;
}

#define ARRAY(name)                                                                                \
    MAP_HELPER(map_lookup_elem, name, ub_array_lookup(map, key))                                   \
    MAP_HELPER(map_update_elem, name, ub_array_update(map, key, value, flags))
#define HASH(name, type, lookup)                                                                   \
    MAP_HELPER(map_lookup_elem, name, lookup(map, key))                                            \
    MAP_HELPER(map_update_elem, name, ub_hash_store(map, type, key, value, value_size, flags))     \
    MAP_HELPER(map_delete_elem, name, ub_hash_remove(map, key))
#define QUEUE(name, type)                                                                          \
    MAP_HELPER(map_push_elem, name, ub_queue_push(map, value, flags))                              \
    MAP_HELPER(map_pop_elem, name, ub_queue_take(map, type, value, true))                          \
    MAP_HELPER(map_peek_elem, name, ub_queue_take(map, type, value, false))

ARRAY(array)
ARRAY(percpu_array)
HASH(hash, UB_HASH, ub_hash_lookup)
HASH(percpu_hash, UB_PERCPU_HASH, ub_hash_lookup)
HASH(lru_hash, UB_LRU_HASH, ub_lru_lookup)
HASH(lru_percpu_hash, UB_LRU_PERCPU_HASH, ub_lru_lookup)
QUEUE(queue, UB_QUEUE)
QUEUE(stack, UB_STACK)
MAP_HELPER(map_lookup_elem, lpm_trie, ub_lpm_lookup(map, key))
MAP_HELPER(map_lookup_elem, array_of_maps, held_at(map, ub_array_lookup(map, key)))
MAP_HELPER(map_lookup_elem, hash_of_maps, held_at(map, ub_hash_lookup(map, key)))
MAP_HELPER(tail_call, prog_array, held_at(map, ub_array_lookup(map, key)))

/* The size of a record takes the place of that of a value. */
MAP_HELPER(ringbuf_output, ringbuf, ub_ringbuf_output(map, value, value_size, flags))
MAP_HELPER(ringbuf_reserve, ringbuf, flags ? 0 : ub_ringbuf_reserve(map, value_size))

/* What a scout does instead of any operation on a large map. It goes on as if the key was missing.
 */
static inline uint32_t note_value(const struct ub_layout *map, const uint64_t *key)
{
    ub_note(map->box, ub_array_lookup(map, key));
    return ub_array_lookup(map, key);
}

static inline uint32_t note_bucket(const struct ub_layout *map, const uint64_t *key, bool wanted)
{
    ub_note(map->box, (ub_hash_bucket(map, key) | UB_NOTED_LINK) * wanted);
    return 0;
}

/* The two longest that are likely, kept as 16-bit digits of one more than their length. No branch
 * and no address of a store waits for a hint, so those of several packets are read side by side. */
static inline uint32_t note_prefixes(const struct ub_layout *map, const uint64_t *key)
{
    struct ub_layout hash = ub_lpm_hash(map);
    uint32_t best = 0;
    for (uint32_t group = 0; group < ub_lpm_groups(map, key); group++) {
        if (!*UB_LPM_AT(map, uint8_t, in_use, group))
            continue;
        uint32_t all = ub_lpm_likely(map, key, group);
        uint32_t rest = all & (all - 1);
        best = best << 16 * !!rest | (ub_lpm_longest(group, rest) + 1) * !!rest;
        best = best << 16 * !!all | (ub_lpm_longest(group, all) + 1) * !!all;
    }
    note_bucket(&hash, ub_lpm_mask(map, key, (best & 0xffff) - 1), best);
    return note_bucket(&hash, ub_lpm_mask(map, key, (best >> 16) - 1), best >> 16);
}

MAP_HELPER(scout, array, note_value(map, key))
MAP_HELPER(scout, hash, note_bucket(map, key, true))
MAP_HELPER(scout, trie, note_prefixes(map, key))

int64_t bpf_xdp_adjust_head(uint8_t *box, uint64_t context, uint64_t delta)
{
    return ub_resize(box, true, (int32_t)delta, 0);
}

int64_t bpf_xdp_adjust_tail(uint8_t *box, uint64_t context, uint64_t delta)
{
    return ub_resize(box, true, 0, (int32_t)delta);
}

int64_t bpf_packet_add_space(uint8_t *box, uint64_t head, uint64_t tail)
{
    return ub_resize(box, false, -(int64_t)(int32_t)head, (int32_t)tail);
}

int64_t bpf_xdp_get_buff_len(uint8_t *box, uint64_t context)
{
    return ub_current_length(box);
}

int64_t bpf_xdp_load_bytes(uint8_t *box, uint64_t context, uint64_t offset, void *to, uint64_t size)
{
    int error = ub_check_range(ub_current_length(box), offset, size);
    if (error)
        ub_clear(to, size);
    else
        ub_copy(to, ub_at(box, ub_current_xdp(box)->data + offset), size);
    return error;
}

int64_t bpf_xdp_store_bytes(uint8_t *box, uint64_t context, uint64_t offset, const void *from,
                            uint64_t size)
{
    int error = ub_check_range(ub_current_length(box), offset, size);
    if (!error)
        ub_copy(ub_at(box, ub_current_xdp(box)->data + offset), from, size);
    return error;
}

int64_t bpf_csum_diff(uint8_t *box, const void *from, uint64_t from_size, const void *to,
                      uint64_t to_size, uint64_t seed)
{
    return ub_csum_diff(from, from_size, to, to_size, seed);
}

int64_t bpf_ringbuf_submit(uint8_t *box, uint64_t record, uint64_t flags)
{
    ub_ringbuf_finish(box, record, true);
    return 0;
}

int64_t bpf_ringbuf_discard(uint8_t *box, uint64_t record, uint64_t flags)
{
    ub_ringbuf_finish(box, record, false);
    return 0;
}

int64_t bpf_get_smp_processor_id(uint8_t *box)
{
    return 0;
}

#pragma clang attribute pop
