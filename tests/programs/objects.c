/* What ordinary compiler output holds. Each program reads the first byte of its packet. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define PROGRAM(name) SEC("xdp") int name(struct xdp_md *ctx)

static __always_inline __u32 first(struct xdp_md *ctx)
{
    __u8 *data = (void *)(long)ctx->data;
    return data + 1 > (__u8 *)(long)ctx->data_end ? 0 : *data;
}

static __noinline __u32 triple(__u32 x)
{
    return 3 * x;
}

__noinline int add_triple(int x, int y)
{
    return x + triple(y);
}

static __noinline __u32 large_frame(__u32 seed)
{
    volatile __u32 slots[48];
#pragma unroll
    for (int i = 0; i < 48; i++)
        slots[i] = seed + i;
    return slots[0] + slots[47];
}

static __noinline void fill(__u32 *into, __u32 seed)
{
    into[0] = seed;
    into[1] = large_frame(seed);
}

PROGRAM(nested_calls)
{
    return add_triple(first(ctx), add_triple(1, 2));
}

PROGRAM(calls_in_a_loop)
{
    __u32 sum = 0;
#pragma nounroll
    for (int i = 0; i < 10; i++)
        sum += triple(i + first(ctx));
    return sum;
}

PROGRAM(large_frames)
{
    volatile __u32 mine[48];
    __u32 filled[2];
#pragma unroll
    for (int i = 0; i < 48; i++)
        mine[i] = 1000 + i;
    fill(filled, first(ctx));
    return mine[0] + mine[47] + filled[0] + filled[1];
}

static const __u16 primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
__u32 in_data = 40;
static __u32 hidden[4] = {1, 2, 3, 4};
__u32 in_bss;

PROGRAM(sections_of_data)
{
    __u32 at = first(ctx);
    in_bss += primes[at & 7] + "abcdefgh"[at & 7];
    return ++in_data + hidden[at & 3]++ + in_bss;
}

struct table {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
};
struct table left SEC(".maps"), right SEC(".maps");

PROGRAM(maps_of_one_type)
{
    __u32 zero = 0;
    __u32 *a = bpf_map_lookup_elem(&left, &zero);
    __u32 *b = bpf_map_lookup_elem(&right, &zero);
    if (!a || !b)
        return 0;
    *a += first(ctx);
    *b += 1;
    return *a * 100 + *b;
}

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 4);
    __type(key, __u32);
    __array(values, struct table);
} tables SEC(".maps") = {.values = {[1] = &left, [3] = &right}};

PROGRAM(map_in_map)
{
    __u32 at = first(ctx);
    __u32 zero = 0;
    void *inner = bpf_map_lookup_elem(&tables, &at);
    __u32 *value = inner ? bpf_map_lookup_elem(inner, &zero) : 0;
    return value ? *value += at : 99;
}

PROGRAM(signed_arithmetic)
{
    volatile __s8 small = -(__s8)first(ctx);
    __s64 wide = small;
    return (wide >> 1) * -7 + __builtin_bswap32(wide) % 1000 + (wide < -2);
}

char LICENSE[] SEC("license") = "GPL";
