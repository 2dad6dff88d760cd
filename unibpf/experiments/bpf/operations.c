/* Small programs that each stress one kind of operation, as in BeeBox's figure 4. */
#include <unibpf/bpf.h>

#define ENTRIES 1024
#define TIMES 16

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, ENTRIES);
    __type(key, __u32);
    __type(value, __u64);
} array SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, ENTRIES);
    __type(key, __u32);
    __type(value, __u64);
} hash SEC(".maps");

SEC("xdp")
int tiny(struct xdp_md *ctx)
{
    return 0;
}

SEC("xdp")
int context(struct xdp_md *ctx)
{
    return ctx->ingress_ifindex + ctx->rx_queue_index;
}

SEC("xdp")
int packet(struct xdp_md *ctx)
{
    __u8 *data = (__u8 *)(long)ctx->data;
    __u32 sum = 0;
    if (data + 150 > (__u8 *)(long)ctx->data_end)
        return 0;
#pragma unroll
    for (int at = 0; at < 150; at++)
        sum = sum * 3 + data[at];
    return sum;
}

/* The index is not a constant, or the slots would become registers. */
SEC("xdp")
int stack(struct xdp_md *ctx)
{
    volatile __u64 slots[TIMES];
    __u64 sum = ctx->ingress_ifindex;
#pragma unroll
    for (int at = 0; at < TIMES; at++)
        slots[at] = sum + at;
#pragma unroll
    for (int at = 0; at < TIMES; at++)
        sum += slots[(sum + at) % TIMES];
    return sum;
}

static __always_inline int look_up(void *map, __u32 first)
{
    __u64 sum = 0;
#pragma unroll
    for (int turn = 0; turn < TIMES; turn++) {
        __u64 *value = bpf_map_lookup_elem(map, &(__u32){first + 61 * turn});
        sum += value ? *value : 0;
    }
    return sum;
}

static __always_inline int update(void *map, __u32 first)
{
    long failures = 0;
#pragma unroll
    for (int turn = 0; turn < TIMES; turn++)
        failures |= bpf_map_update_elem(map, &(__u32){first + 61 * turn}, &(__u64){turn}, BPF_ANY);
    return failures;
}

SEC("xdp")
int array_lookup(struct xdp_md *ctx)
{
    return look_up(&array, ctx->ingress_ifindex);
}

SEC("xdp")
int array_update(struct xdp_md *ctx)
{
    return update(&array, ctx->ingress_ifindex);
}

SEC("xdp")
int hash_lookup(struct xdp_md *ctx)
{
    return look_up(&hash, ctx->ingress_ifindex);
}

SEC("xdp")
int hash_update(struct xdp_md *ctx)
{
    return update(&hash, ctx->ingress_ifindex);
}
