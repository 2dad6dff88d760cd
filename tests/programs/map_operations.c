/* Each program does to its map what the packet says, and writes the outcome into the packet. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

enum { LOOKUP, UPDATE, DELETE, ADD };

struct order {
    __u32 operation;
    __u32 flags;
    __u64 key;
    __u64 value;
    __s64 result;
};

static __always_inline long with_key(void *map, struct order *order)
{
    __u64 key = order->key;
    __u64 value = order->value;
    if (order->operation == UPDATE)
        return bpf_map_update_elem(map, &key, &value, order->flags);
    if (order->operation == DELETE)
        return bpf_map_delete_elem(map, &key);
    __u64 *found = bpf_map_lookup_elem(map, &key);
    if (!found)
        return 0;
    if (order->operation == ADD)
        __sync_fetch_and_add(found, value);
    order->value = *found;
    return 1;
}

static __always_inline long without_key(void *map, struct order *order)
{
    __u64 value = order->value;
    if (order->operation == UPDATE)
        return bpf_map_push_elem(map, &value, order->flags);
    long result =
        order->operation == DELETE ? bpf_map_pop_elem(map, &value) : bpf_map_peek_elem(map, &value);
    order->value = value;
    return result;
}

#define PROGRAM(name, kind, key_bytes, flags, work)                                                \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __uint(max_entries, 8);                                                                    \
        __uint(key_size, key_bytes);                                                               \
        __uint(value_size, 8);                                                                     \
        __uint(map_flags, flags);                                                                  \
    } name##_map SEC(".maps");                                                                     \
    SEC("xdp") int name(struct xdp_md *ctx)                                                        \
    {                                                                                              \
        struct order *order = (void *)(long)ctx->data;                                             \
        if (order + 1 > (struct order *)(long)ctx->data_end)                                       \
            return XDP_ABORTED;                                                                    \
        order->result = work(&name##_map, order);                                                  \
        return XDP_PASS;                                                                           \
    }

PROGRAM(array, BPF_MAP_TYPE_ARRAY, 4, 0, with_key)
PROGRAM(percpu_array, BPF_MAP_TYPE_PERCPU_ARRAY, 4, 0, with_key)
PROGRAM(hash, BPF_MAP_TYPE_HASH, 8, 0, with_key)
PROGRAM(percpu_hash, BPF_MAP_TYPE_PERCPU_HASH, 5, 0, with_key)
PROGRAM(lru_hash, BPF_MAP_TYPE_LRU_HASH, 8, 0, with_key)
PROGRAM(lru_percpu_hash, BPF_MAP_TYPE_LRU_PERCPU_HASH, 8, 0, with_key)
PROGRAM(lpm_trie, BPF_MAP_TYPE_LPM_TRIE, 8, BPF_F_NO_PREALLOC, with_key)
PROGRAM(queue, BPF_MAP_TYPE_QUEUE, 0, 0, without_key)
PROGRAM(stack, BPF_MAP_TYPE_STACK, 0, 0, without_key)

char LICENSE[] SEC("license") = "GPL";
