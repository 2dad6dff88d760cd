/* Drops DNS queries for banned names, which it knows by their FNV-1a hash. */
#include "../maps.h"
#include "../packet.h"

#include <linux/udp.h>

MAP(banned, BPF_MAP_TYPE_HASH, 4096, __u64, __u64);

SEC("xdp")
int dns_names(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    struct udphdr *udp = find_transport(&packet, IPPROTO_UDP, sizeof(*udp) + 12);
    if (!udp || udp->dest != bpf_htons(53))
        return XDP_PASS;
    __u8 *name = (__u8 *)(udp + 1) + 12;
    __u64 hash = 0xcbf29ce484222325;
    for (int i = 0; i < 128; i++) {
        if ((void *)(name + i + 1) > packet.end)
            return XDP_DROP;
        __u8 letter = name[i];
        if (!letter)
            break;
        if (letter >= 'A' && letter <= 'Z')
            letter += 'a' - 'A';
        hash = (hash ^ letter) * 0x100000001b3;
    }
    __u64 *hits = bpf_map_lookup_elem(&banned, &hash);
    if (!hits)
        return XDP_PASS;
    __sync_fetch_and_add(hits, 1);
    return XDP_DROP;
}

char LICENSE[] SEC("license") = "GPL";
