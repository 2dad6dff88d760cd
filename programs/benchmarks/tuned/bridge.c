/* A learning bridge, with a table of stations for each VLAN. */
#include "../maps.h"
#include "../packet.h"

struct address {
    __u8 bytes[ETH_ALEN];
};

struct stations {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, struct address);
    __type(value, struct traffic);
} plain_lan SEC(".maps"), guest_lan SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 2);
    __type(key, __u32);
    __type(value, __u32);
    __array(values, struct stations);
} lans SEC(".maps") = {.values = {&plain_lan, &guest_lan}};

SEC("xdp")
int bridge(struct xdp_md *ctx)
{
    struct ethhdr *ethernet = (void *)(long)ctx->data;
    if ((void *)(ethernet + 1) > (void *)(long)ctx->data_end)
        return XDP_DROP;
    __u32 lan = ethernet->h_proto == bpf_htons(ETH_P_8021Q);
    struct stations *stations = bpf_map_lookup_elem(&lans, &lan);
    if (!stations)
        return XDP_ABORTED;
    struct address source;
    struct address destination;
    __builtin_memcpy(&source, ethernet->h_source, ETH_ALEN);
    __builtin_memcpy(&destination, ethernet->h_dest, ETH_ALEN);
    struct traffic *sent = bpf_map_lookup_elem(stations, &source);
    if (sent)
        count(sent, ctx);
    else
        bpf_map_update_elem(stations, &source, &(struct traffic){}, BPF_NOEXIST);
    return bpf_map_lookup_elem(stations, &destination) ? XDP_TX : XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
