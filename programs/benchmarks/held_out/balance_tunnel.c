/* A load balancer: picks a backend from a large ring, remembers it, and wraps the packet in IP. */
#include "../maps.h"
#include "../packet.h"

enum { RING = 1000003 };

struct backend {
    __be32 address;
    __u8 hardware[ETH_ALEN];
    __u8 tos;
    __u8 unused[21];
};

MAP(ring, BPF_MAP_TYPE_ARRAY, RING, __u32, struct backend);
MAP(sessions, BPF_MAP_TYPE_LRU_HASH, 8192, struct flow, __u32);

SEC("xdp")
int balance_tunnel(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    if (!find_flow(ctx, &packet, &flow))
        return XDP_PASS;
    __u32 *known = bpf_map_lookup_elem(&sessions, &flow);
    __u32 place = known ? *known : hash_flow(&flow) % RING;
    if (!known)
        bpf_map_update_elem(&sessions, &flow, &place, BPF_ANY);
    struct backend *backend = bpf_map_lookup_elem(&ring, &place);
    __u16 length = bpf_ntohs(packet.ip->tot_len) + sizeof(struct iphdr);
    int tags = packet.ethernet->h_proto == bpf_htons(ETH_P_IP) ? 0 : 4;
    if (!backend || bpf_xdp_adjust_head(ctx, tags - (int)sizeof(struct iphdr)))
        return XDP_DROP;

    struct ethhdr *ethernet = (void *)(long)ctx->data;
    struct iphdr *outer = (void *)(ethernet + 1);
    if ((void *)(outer + 1) > (void *)(long)ctx->data_end)
        return XDP_DROP;
    *ethernet = (struct ethhdr){.h_source = {2, 0, 0, 0, 0, 1}, .h_proto = bpf_htons(ETH_P_IP)};
    __builtin_memcpy(ethernet->h_dest, backend->hardware, ETH_ALEN);
    *outer = (struct iphdr){.version = 4, .ihl = 5, .tos = backend->tos, .ttl = 64};
    outer->protocol = IPPROTO_IPIP;
    outer->tot_len = bpf_htons(length);
    outer->saddr = flow.destination;
    outer->daddr = backend->address;
    __u32 sum = 0;
#pragma unroll
    for (int i = 0; i < sizeof(*outer) / 2; i++)
        sum += ((__u16 *)outer)[i];
    outer->check = fold_checksum(sum);
    return XDP_TX;
}

char LICENSE[] SEC("license") = "GPL";
