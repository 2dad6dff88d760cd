/* Benchmark programs that use no maps. */
#include "packet.h"

/* A firewall with a few fixed rules. */
SEC("xdp")
int port_filter(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    if (!find_flow(ctx, &packet, &flow))
        return XDP_PASS;
    __u16 port = bpf_ntohs(flow.destination_port);
    if ((bpf_ntohl(flow.source) >> 24) == 127 || packet.ip->ttl < 2)
        return XDP_DROP;
    if (flow.protocol == IPPROTO_TCP)
        return port == 22 || port == 80 || port == 443 ? XDP_PASS : XDP_DROP;
    return port == 53 || port >= 32768 ? XDP_PASS : XDP_DROP;
}

/* What a router does to each packet: a new TTL, a new header checksum, swapped addresses. */
SEC("xdp")
int forward(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    packet.ip->ttl--;
    packet.ip->check = 0;
    __u32 sum = 0;
#pragma unroll
    for (int i = 0; i < sizeof(struct iphdr) / 2; i++)
        sum += ((__u16 *)packet.ip)[i];
    packet.ip->check = fold_checksum(sum);

    __u8 source[ETH_ALEN];
    __builtin_memcpy(source, packet.ethernet->h_source, ETH_ALEN);
    __builtin_memcpy(packet.ethernet->h_source, packet.ethernet->h_dest, ETH_ALEN);
    __builtin_memcpy(packet.ethernet->h_dest, source, ETH_ALEN);
    return XDP_TX;
}

/* The Internet checksum of up to 512 bytes. */
SEC("xdp")
int checksum(struct xdp_md *ctx)
{
    __u16 *words = (void *)(long)ctx->data;
    void *end = (void *)(long)ctx->data_end;
    __u32 sum = 0;
    for (int i = 0; i < 256 && (void *)(words + i + 1) <= end; i++)
        sum += words[i];
    return fold_checksum(sum);
}

/* Spreads flows over seven queues. */
SEC("xdp")
int spread(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    return find_flow(ctx, &packet, &flow) ? hash_flow(&flow) % 7 : 0;
}

/* Counts the lines in the first 128 bytes after the headers, as a protocol sniffer would. */
SEC("xdp")
int scan(struct xdp_md *ctx)
{
    char *text = (char *)(long)ctx->data + 54;
    char *end = (char *)(long)ctx->data_end;
    int lines = 0;
    char previous = 0;
    for (int i = 0; i < 128 && text + i < end; i++) {
        lines += previous == '\r' && text[i] == '\n';
        previous = text[i];
    }
    return lines;
}

char LICENSE[] SEC("license") = "GPL";
