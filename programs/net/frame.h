/* Finds the IPv4 packet in an Ethernet frame, behind up to two VLAN tags, and its flow. */
#pragma once

#include <unibpf/bpf.h>

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>

/* For a BPFClassifier: the element drops the packet and counts it. */
#define NO_OUTPUT (-1)

enum { VLAN_TAG = 4, MORE_FRAGMENTS = 0x2000, FRAGMENT_OFFSET = 0x1fff };

enum kind {
    DAMAGED, /* a header is cut short, or a length is impossible */
    ARP,
    FOREIGN, /* IPv6, a third tag, or anything else that could hide what a filter looks for */
    IPV4,
};

struct flow {
    __be32 source;
    __be32 destination;
    __be16 source_port; /* both are 0 unless the packet starts with a TCP or UDP header */
    __be16 destination_port;
    __u32 protocol;
};

struct frame {
    struct iphdr *ip;
    void *transport; /* what follows the IP options */
    __u32 size;      /* of that, without the frame's padding */
    __u32 fragment;  /* MORE_FRAGMENTS and FRAGMENT_OFFSET; 0 for a whole packet */
    struct flow flow;
};

static __always_inline int is_vlan(__be16 type)
{
    return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

static __always_inline enum kind parse_ip(struct iphdr *ip, void *end, struct frame *frame)
{
    if ((void *)(ip + 1) > end)
        return DAMAGED;
    __u32 header = ip->ihl * 4;
    __u32 length = bpf_ntohs(ip->tot_len);
    if (ip->version != 4 || header < sizeof *ip || length < header || length > end - (void *)ip)
        return DAMAGED;
    *frame = (struct frame){
        .ip = ip,
        .transport = (void *)ip + header,
        .size = length - header,
        .fragment = bpf_ntohs(ip->frag_off) & (MORE_FRAGMENTS | FRAGMENT_OFFSET),
        .flow = {ip->saddr, ip->daddr, .protocol = ip->protocol},
    };

    int tcp = ip->protocol == IPPROTO_TCP;
    if (frame->fragment & FRAGMENT_OFFSET || !(tcp || ip->protocol == IPPROTO_UDP))
        return IPV4;
    __be16 *ports = frame->transport;
    if (frame->size < (tcp ? 20 : 8) || (void *)(ports + 2) > end)
        return DAMAGED;
    frame->flow.source_port = ports[0];
    frame->flow.destination_port = ports[1];
    return IPV4;
}

/* Fills in `frame` only for IPV4. */
static __always_inline enum kind parse(struct bpffilter_md *ctx, struct frame *frame)
{
    __be16 *type = ctx->data + 2 * ETH_ALEN;
#pragma unroll
    for (int tags = 0; tags <= 2; tags++, type += VLAN_TAG / sizeof *type) {
        if ((void *)(type + 1) > ctx->data_end)
            return DAMAGED;
        if (*type == bpf_htons(ETH_P_IP))
            return parse_ip((void *)(type + 1), ctx->data_end, frame);
        if (!is_vlan(*type))
            return *type == bpf_htons(ETH_P_ARP) ? ARP : FOREIGN;
    }
    return FOREIGN;
}

/* A filter drops what it cannot judge. It passes ARP, without which nothing else would come. */
static __always_inline int filter_other(enum kind kind)
{
    return kind == ARP ? XDP_PASS : XDP_DROP;
}

/* A balancer sends what has no flow to its first output. */
static __always_inline int balance_other(enum kind kind)
{
    return kind == DAMAGED ? NO_OUTPUT : 0;
}
