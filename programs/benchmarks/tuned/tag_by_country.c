/* Counts for each recent source, and gives its packets the VLAN tag of its country. */
#include "../maps.h"
#include "../packet.h"

struct block {
    __u16 countries[16]; /* of each /24 in a /20 */
};

MAP(countries, BPF_MAP_TYPE_ARRAY, 1 << 20, __u32, struct block);
MAP(recent, BPF_MAP_TYPE_LRU_PERCPU_HASH, 1 << 20, __be32, struct traffic);

SEC("xdp")
int tag_by_country(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    __be32 source = packet.ip->saddr;
    struct traffic *traffic = bpf_map_lookup_elem(&recent, &source);
    if (traffic)
        count(traffic, ctx);
    else
        bpf_map_update_elem(&recent, &source, &(struct traffic){}, BPF_ANY);
    __u32 network = bpf_ntohl(source) >> 12;
    struct block *block = bpf_map_lookup_elem(&countries, &network);
    struct ethhdr old = *packet.ethernet;
    if (!block || bpf_xdp_adjust_head(ctx, -4))
        return XDP_DROP;

    struct ethhdr *ethernet = (void *)(long)ctx->data;
    __be16 *tag = (void *)(ethernet + 1);
    if ((void *)(tag + 2) > (void *)(long)ctx->data_end)
        return XDP_DROP;
    *ethernet = old;
    ethernet->h_proto = bpf_htons(ETH_P_8021AD);
    tag[0] = bpf_htons(block->countries[bpf_ntohl(source) >> 8 & 15] & 0xfff);
    tag[1] = old.h_proto;
    return XDP_TX;
}

char LICENSE[] SEC("license") = "GPL";
