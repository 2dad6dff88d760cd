/* An IPv4 router with a table of 200,000 prefixes. */
#include "../maps.h"
#include "../packet.h"

struct prefix {
    __u32 length;
    __be32 address;
};

struct neighbour {
    __u8 theirs[ETH_ALEN];
    __u8 ours[ETH_ALEN];
};

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(max_entries, 1 << 18);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct prefix);
    __type(value, __u32);
} routes SEC(".maps");

MAP(neighbours, BPF_MAP_TYPE_ARRAY, 256, __u32, struct neighbour);

SEC("xdp")
int route(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet) || packet.ip->ttl <= 1)
        return XDP_PASS;
    struct prefix key = {32, packet.ip->daddr};
    __u32 *hop = bpf_map_lookup_elem(&routes, &key);
    if (!hop)
        return XDP_DROP;
    __u32 index = *hop % 256;
    struct neighbour *neighbour = bpf_map_lookup_elem(&neighbours, &index);
    if (!neighbour)
        return XDP_DROP;
    __u32 check = packet.ip->check + bpf_htons(0x0100);
    packet.ip->check = check + (check >= 0xffff);
    packet.ip->ttl--;
    __builtin_memcpy(packet.ethernet->h_dest, neighbour->theirs, ETH_ALEN);
    __builtin_memcpy(packet.ethernet->h_source, neighbour->ours, ETH_ALEN);
    return XDP_TX;
}

char LICENSE[] SEC("license") = "GPL";
