/* Charges each packet to one of a million subscribers, and marks it with their class. */
#include "../maps.h"
#include "../packet.h"

struct plan {
    __u64 used;
    __u64 quota;
    __u32 class;
    __u32 packets;
};

MAP(plans, BPF_MAP_TYPE_HASH, 1 << 20, __be32, struct plan);

SEC("xdp")
int subscribers(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    struct iphdr *ip = packet.ip;
    __be32 source = ip->saddr;
    struct plan *plan = bpf_map_lookup_elem(&plans, &source);
    if (!plan)
        return XDP_DROP;
    plan->used += bpf_ntohs(ip->tot_len);
    plan->packets++;
    __u8 tos = plan->used > plan->quota ? 0 : (plan->class % 8) << 5;
    mend_checksum(&ip->check, bpf_htons(ip->tos), bpf_htons(tos));
    ip->tos = tos;
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
