/* Finds the IPv4 header and the ports of a packet, behind up to two VLAN tags. */
#pragma once

#include <unibpf/bpf.h>

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>

struct flow {
    __be32 source;
    __be32 destination;
    __be16 source_port;
    __be16 destination_port;
    __u32 protocol;
};

struct packet {
    struct ethhdr *ethernet;
    struct iphdr *ip;
    void *end;
};

static __always_inline int find_ip(struct xdp_md *ctx, struct packet *packet)
{
    void *at = (void *)(long)ctx->data;
    packet->end = (void *)(long)ctx->data_end;
    packet->ethernet = at;
    at += sizeof(struct ethhdr);
    if (at > packet->end)
        return 0;
    __be16 type = packet->ethernet->h_proto;
#pragma unroll
    for (int tag = 0; tag < 2; tag++) {
        if (type != bpf_htons(ETH_P_8021Q) && type != bpf_htons(ETH_P_8021AD))
            break;
        if (at + 4 > packet->end)
            return 0;
        type = ((__be16 *)at)[1];
        at += 4;
    }
    packet->ip = at;
    return type == bpf_htons(ETH_P_IP) && at + sizeof(struct iphdr) <= packet->end;
}

static __always_inline int find_flow(struct xdp_md *ctx, struct packet *packet, struct flow *flow)
{
    if (!find_ip(ctx, packet))
        return 0;
    struct iphdr *ip = packet->ip;
    __be16 *ports = (void *)ip + ip->ihl * 4;
    if ((ip->protocol != IPPROTO_TCP && ip->protocol != IPPROTO_UDP) ||
        (void *)(ports + 2) > packet->end)
        return 0;
    *flow = (struct flow){ip->saddr, ip->daddr, ports[0], ports[1], ip->protocol};
    return 1;
}

static __always_inline __u32 mix(__u32 hash, __u32 word)
{
    word *= 0xcc9e2d51;
    hash ^= (word << 15 | word >> 17) * 0x1b873593;
    return (hash << 13 | hash >> 19) * 5 + 0xe6546b64;
}

/* MurmurHash3's steps, over the addresses and ports. */
static __always_inline __u32 hash_flow(const struct flow *flow)
{
    __u32 hash = mix(mix(flow->protocol, flow->source), flow->destination);
    hash = mix(hash, (__u32)flow->source_port << 16 | flow->destination_port);
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    return hash ^ hash >> 13;
}

static __always_inline __u16 fold_checksum(__u32 sum)
{
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

/* Mends a checksum after 32 bits under it have changed, as in RFC 1624. */
static __always_inline void mend_checksum(__u16 *checksum, __u32 old, __u32 new)
{
    old = ~old;
    *checksum = fold_checksum((__u16) ~*checksum + (old >> 16) + (old & 0xffff) + (new >> 16) +
                              (new & 0xffff));
}

/* The header behind IPv4's, if it is of this protocol and `size` bytes of it are there. */
static __always_inline void *find_transport(struct packet *packet, __u8 protocol, __u32 size)
{
    void *header = (void *)packet->ip + packet->ip->ihl * 4;
    return packet->ip->protocol == protocol && header + size <= packet->end ? header : NULL;
}
