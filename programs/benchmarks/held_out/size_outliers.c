/* Keeps the mean and the variance of each port's packet sizes, and drops packets far from them. */
#include "../maps.h"
#include "../packet.h"

struct sizes {
    __u64 count;
    __u64 total;
    __u64 variance; /* a moving average */
    __u32 histogram[16];
};

MAP(by_port, BPF_MAP_TYPE_ARRAY, 1024, __u32, struct sizes);

static __always_inline __u32 logarithm(__u32 number)
{
    __u32 result = 0;
#pragma unroll
    for (__u32 step = 8; step; step /= 2) {
        __u32 shift = number >> step ? step : 0;
        number >>= shift;
        result += shift;
    }
    return result;
}

static __always_inline __u32 square_root(__u32 number)
{
    __u32 root = 512;
    for (int i = 0; i < 5; i++)
        root = (root + number / root) / 2 + 1;
    return root;
}

SEC("xdp")
int size_outliers(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    if (!find_flow(ctx, &packet, &flow))
        return XDP_PASS;
    __u32 port = bpf_ntohs(flow.destination_port) % 1024;
    struct sizes *sizes = bpf_map_lookup_elem(&by_port, &port);
    if (!sizes)
        return XDP_ABORTED;
    __u64 size = bpf_ntohs(packet.ip->tot_len);
    sizes->total += size;
    __u64 mean = sizes->total / ++sizes->count;
    __u64 distance = size > mean ? size - mean : mean - size;
    sizes->variance = (15 * sizes->variance + distance * distance) / 16;
    sizes->histogram[logarithm(size) % 16]++;
    return distance > 2 * square_root(sizes->variance) ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
