/* Benchmark programs that use maps. Each fills its own as packets arrive. */
#include "maps.h"
#include "packet.h"

struct bucket {
    __u32 seen;
    __u32 tokens;
};

MAP(protocols, BPF_MAP_TYPE_ARRAY, 256, __u32, struct traffic);
MAP(blocked, BPF_MAP_TYPE_HASH, 4096, __be32, __u64);
MAP(flows, BPF_MAP_TYPE_HASH, 4096, struct flow, struct traffic);
MAP(buckets, BPF_MAP_TYPE_HASH, 4096, __be32, struct bucket);
MAP(sessions, BPF_MAP_TYPE_LRU_HASH, 4096, struct flow, __u32);
MAP(backends, BPF_MAP_TYPE_ARRAY, 16, __u32, struct traffic);

/* Packets and bytes for each IP protocol. */
SEC("xdp")
int count_protocols(struct xdp_md *ctx)
{
    struct packet packet;
    __u32 protocol = find_ip(ctx, &packet) ? packet.ip->protocol : 0;
    struct traffic *traffic = bpf_map_lookup_elem(&protocols, &protocol);
    if (!traffic)
        return XDP_ABORTED;
    count(traffic, ctx);
    return XDP_PASS;
}

/* Blocks whoever has tried telnet. Most lookups miss. */
SEC("xdp")
int blocklist(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    if (!find_flow(ctx, &packet, &flow))
        return XDP_PASS;
    __u64 *hits = bpf_map_lookup_elem(&blocked, &flow.source);
    if (hits) {
        ++*hits;
        return XDP_DROP;
    }
    if (flow.destination_port == bpf_htons(23))
        bpf_map_update_elem(&blocked, &flow.source, &(__u64){0}, BPF_ANY);
    return bpf_map_lookup_elem(&blocked, &flow.destination) ? XDP_DROP : XDP_PASS;
}

/* Packets and bytes for each flow. */
SEC("xdp")
int track_flows(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    if (!find_flow(ctx, &packet, &flow))
        return XDP_PASS;
    struct traffic *traffic = bpf_map_lookup_elem(&flows, &flow);
    if (!traffic)
        return bpf_map_update_elem(&flows, &flow, &(struct traffic){}, BPF_NOEXIST) ? XDP_DROP
                                                                                    : XDP_PASS;
    count(traffic, ctx);
    return XDP_PASS;
}

/* Lets three in four of each source's packets through, in bursts. */
SEC("xdp")
int limit_rate(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    __be32 source = packet.ip->saddr;
    struct bucket *bucket = bpf_map_lookup_elem(&buckets, &source);
    if (!bucket) {
        bpf_map_update_elem(&buckets, &source, &(struct bucket){.tokens = 48}, BPF_ANY);
        return XDP_PASS;
    }
    if (++bucket->seen % 64 == 0)
        bucket->tokens = 48;
    if (!bucket->tokens)
        return XDP_DROP;
    bucket->tokens--;
    return XDP_PASS;
}

/* Keeps each flow on one backend, and addresses the frame to it. */
SEC("xdp")
int balance(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    if (!find_flow(ctx, &packet, &flow))
        return XDP_PASS;
    __u32 *known = bpf_map_lookup_elem(&sessions, &flow);
    __u32 backend = known ? *known : hash_flow(&flow) % 16;
    if (!known)
        bpf_map_update_elem(&sessions, &flow, &backend, BPF_ANY);
    struct traffic *traffic = bpf_map_lookup_elem(&backends, &backend);
    if (!traffic)
        return XDP_DROP;
    count(traffic, ctx);
    packet.ethernet->h_dest[5] = backend;
    return XDP_TX;
}

char LICENSE[] SEC("license") = "GPL";
