/* Stands in for <unibpf/bpf.h>, so that a BPF program compiles as plain C with its helpers inlined.
 * A map's declaration gives its shape as constants, and its first field is set to its address. */
#pragma once

#include "../../packet.h"

#include <bpf/bpf_endian.h>
#include <stddef.h>

#define SEC(name)
#undef __always_inline
#define __always_inline inline __attribute__((always_inline))
#define __noinline /* the compiler may choose */

/* Settings are constants, and there is one CPU. */
#define volatile
#define __sync_fetch_and_add(pointer, amount) ((*(pointer) += (amount)) - (amount))

enum { REFERENCES = 32 };

#define __uint(name, number) int(*name)[number]
#define __type(name, of) typeof(of) *name
#define __array(name, of) typeof(of) *name[REFERENCES]

#define NUMBER(field) (sizeof(*(field)) / sizeof(int))
#define MEMORY(declared) ((struct map *)(declared)->type)
#define SHAPE(declared, key_size)                                                                  \
    MEMORY(declared), (struct shape)                                                               \
    {                                                                                              \
        NUMBER((declared)->type), key_size, sizeof(*(declared)->value),                            \
            NUMBER((declared)->max_entries)                                                        \
    }
#define KEYED(declared) SHAPE(declared, sizeof(*(declared)->key))

INLINE void *lookup(void *after, struct map *map, struct shape shape, const void *key)
{
    if (shape.type != BPF_MAP_TYPE_ARRAY_OF_MAPS)
        return map_lookup(map, shape, key);
    __u32 index = read_bytes(key, 4);
    return index < shape.entries ? ((void **)after - REFERENCES)[index] : NULL;
}

#define bpf_map_lookup_elem(map, ...) lookup((map) + 1, KEYED(map), __VA_ARGS__)
#define bpf_map_update_elem(map, ...) map_update(KEYED(map), __VA_ARGS__)
#define bpf_map_delete_elem(map, ...) map_delete(KEYED(map), __VA_ARGS__)
#define bpf_map_push_elem(map, from, flags) map_push(SHAPE(map, 0), from)
#define bpf_map_pop_elem(map, to) map_pop(SHAPE(map, 0), to)

#define RING(map) MEMORY(map), NUMBER((map)->max_entries)
#define bpf_ringbuf_reserve(map, size, flags) ring_reserve(RING(map), size)
#define bpf_ringbuf_submit(record, flags) ring_submit(record)
#define bpf_ringbuf_output(map, data, size, flags) ring_output(RING(map), data, size)

#define bpf_tail_call(context, map, index)                                                         \
    do {                                                                                           \
        if ((index) < NUMBER((map)->max_entries) && (map)->values[index])                          \
            return (map)->values[index](context);                                                  \
    } while (0)

#define bpf_csum_diff csum_diff
#define bpf_xdp_adjust_head adjust_head
#define bpf_xdp_load_bytes load_bytes
