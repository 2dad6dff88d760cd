/* Finds the zones of a packet's two ends by their prefixes, and applies the policy between them. */
#include "../maps.h"
#include "../packet.h"

struct prefix {
    __u32 length;
    __be32 address;
};

struct rule {
    __u32 allowed; /* a bit for each IP protocol below 32 */
    __u32 hits;
};

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(max_entries, 4096);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct prefix);
    __type(value, __u32);
} networks SEC(".maps");

MAP(policy, BPF_MAP_TYPE_ARRAY, 256, __u32, struct rule);

static __always_inline __u32 zone_of(__be32 address)
{
    struct prefix key = {32, address};
    __u32 *zone = bpf_map_lookup_elem(&networks, &key);
    return zone ? *zone % 16 : 0;
}

SEC("xdp")
int zones(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    __u32 pair = zone_of(packet.ip->saddr) * 16 + zone_of(packet.ip->daddr);
    struct rule *rule = bpf_map_lookup_elem(&policy, &pair);
    if (!rule || packet.ip->protocol >= 32)
        return XDP_DROP;
    __sync_fetch_and_add(&rule->hits, 1);
    return rule->allowed >> packet.ip->protocol & 1 ? XDP_PASS : XDP_DROP;
}

char LICENSE[] SEC("license") = "GPL";
