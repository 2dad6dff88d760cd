/* The helpers that the native engine inlines. This is built to LLVM bitcode, not into the runtime;
 * toolchain/native/inline.py says how it is called. Whatever is not here goes through its gate.
 *
 * A loop's budget check can rest on what LLVM concludes from this code. So nothing that a program
 * can do to its box may make any of it undefined: no assumption, overflow or long shift. */
#define UB_INLINED

/* A function that was left as a call would keep this file's flags, not the program's. */
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

#include "helpers/bytes.h"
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

/* The start of xdp_md. Only an unverified program can change it, and misleads only itself. */
struct xdp {
    ub_box_u32 data, end;
};

static inline const struct xdp *xdp_in(uint8_t *box)
{
    return (const struct xdp *)ub_at(box, UB_CONTEXT);
}

int64_t bpf_xdp_get_buff_len(uint8_t *box, uint64_t context)
{
    return xdp_in(box)->end - xdp_in(box)->data;
}

int64_t bpf_xdp_load_bytes(uint8_t *box, uint64_t context, uint64_t offset, void *to, uint64_t size)
{
    int error = ub_check_range(bpf_xdp_get_buff_len(box, context), offset, size);
    if (error)
        ub_clear(to, size);
    else
        ub_copy(to, ub_at(box, xdp_in(box)->data + offset), size);
    return error;
}

int64_t bpf_xdp_store_bytes(uint8_t *box, uint64_t context, uint64_t offset, const void *from,
                            uint64_t size)
{
    int error = ub_check_range(bpf_xdp_get_buff_len(box, context), offset, size);
    if (!error)
        ub_copy(ub_at(box, xdp_in(box)->data + offset), from, size);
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
