/* Lets each source address send `rate` packets a second, and `burst` at once.
 *
 *     BPFFilter(rate_limiter.c, SET rate=100 burst=20)
 *
 * Each fragment counts as a packet. When the map is full, a source that has been quiet is
 * forgotten, and starts again with a whole burst. */
#include "frame.h"

const volatile __u32 rate = 1000;
const volatile __u32 burst = 100;

/* A token bucket in one number: the time at which the source's bucket is full again. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 65536);
    __type(key, __be32);
    __type(value, __u64);
} full_at SEC(".maps");

SEC("bpffilter")
int rate_limiter(struct bpffilter_md *ctx)
{
    struct frame frame;
    enum kind kind = parse(ctx, &frame);
    if (kind != IPV4)
        return filter_other(kind);
    if (!rate)
        return XDP_DROP;

    __u64 now = bpf_ktime_get_ns();
    __u64 cost = (1000000000ULL + rate - 1) / rate;
    __u64 *known = bpf_map_lookup_elem(&full_at, &frame.flow.source);
    __u64 full = (known && *known > now ? *known : now) + cost;
    if (full - now > burst * cost)
        return XDP_DROP;
    if (known)
        *known = full;
    else if (bpf_map_update_elem(&full_at, &frame.flow.source, &full, BPF_ANY))
        return XDP_DROP;
    return XDP_PASS;
}
