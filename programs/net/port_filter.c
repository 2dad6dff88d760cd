/* Drops TCP and UDP packets that go to a blocked port.
 *
 *     BPFFilter(port_filter.c, SET blocked_port=23)
 *
 * More are blocked while it runs, with `element.maps["blocked"][8080] = 0`. A later fragment has
 * no ports and passes, since it is of no use without the first. */
#include "frame.h"

const volatile __u16 blocked_port = 0; /* 0 is none */

/* A port, and how many packets to it were dropped. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, __u16);
    __type(value, __u64);
} blocked SEC(".maps");

SEC("bpffilter")
int port_filter(struct bpffilter_md *ctx)
{
    struct frame frame;
    enum kind kind = parse(ctx, &frame);
    if (kind != IPV4)
        return filter_other(kind);

    __u16 port = bpf_ntohs(frame.flow.destination_port);
    if (!port)
        return XDP_PASS;
    __u64 *drops = bpf_map_lookup_elem(&blocked, &port);
    if (drops)
        ++*drops;
    return drops || port == blocked_port ? XDP_DROP : XDP_PASS;
}
