/* Each tenant has a list of blocked hosts of its own. */
#include "../maps.h"
#include "../packet.h"

struct blocklist {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, __be32);
    __type(value, __u64);
} untagged SEC(".maps"), tagged SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 2);
    __type(key, __u32);
    __type(value, __u32);
    __array(values, struct blocklist);
} tenants SEC(".maps") = {.values = {&untagged, &tagged}};

SEC("xdp")
int tenant_blocklists(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    __u32 tenant = packet.ethernet->h_proto != bpf_htons(ETH_P_IP);
    struct blocklist *list = bpf_map_lookup_elem(&tenants, &tenant);
    if (!list)
        return XDP_ABORTED;
    __be32 source = packet.ip->saddr;
    __be32 destination = packet.ip->daddr;
    __u64 *hits = bpf_map_lookup_elem(list, &source);
    if (!hits)
        hits = bpf_map_lookup_elem(list, &destination);
    if (!hits)
        return XDP_PASS;
    __sync_fetch_and_add(hits, 1);
    return XDP_DROP;
}

char LICENSE[] SEC("license") = "GPL";
