/* Counts packets and bytes for each of a million flows. */
#include "../maps.h"
#include "../packet.h"

MAP(flows, BPF_MAP_TYPE_PERCPU_HASH, 1 << 20, struct flow, struct traffic);

SEC("xdp")
int account_flows(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    if (!find_flow(ctx, &packet, &flow))
        return XDP_PASS;
    struct traffic *traffic = bpf_map_lookup_elem(&flows, &flow);
    if (!traffic)
        return XDP_DROP;
    count(traffic, ctx);
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
