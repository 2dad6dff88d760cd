/* Answers a TCP SYN with a cookie, a SipHash-2-4 of its flow, and checks that of an ACK. */
#include "../packet.h"

#include <linux/tcp.h>

const volatile __u64 secret[2] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};

#define ROTATE(word, bits) ((word) << (bits) | (word) >> (64 - (bits)))

static __noinline void stir(__u64 *v)
{
#pragma unroll
    for (int round = 0; round < 2; round++) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = ROTATE(v[1], 13) ^ v[0];
        v[3] = ROTATE(v[3], 16) ^ v[2];
        v[0] = ROTATE(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = ROTATE(v[1], 17) ^ v[2];
        v[3] = ROTATE(v[3], 21) ^ v[0];
        v[2] = ROTATE(v[2], 32);
    }
}

static __noinline __u32 cookie(__u64 addresses, __u64 ports)
{
    __u64 v[4] = {secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d,
                  secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573};
    __u64 message[2] = {addresses, ports | 12ULL << 56};
#pragma unroll
    for (int i = 0; i < 2; i++) {
        v[3] ^= message[i];
        stir(v);
        v[0] ^= message[i];
    }
    v[2] ^= 0xff;
    stir(v);
    stir(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

SEC("xdp")
int syn_cookies(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    struct iphdr *ip = packet.ip;
    struct tcphdr *tcp = find_transport(&packet, IPPROTO_TCP, sizeof(*tcp));
    if (!tcp)
        return XDP_PASS;
    __be32 client = ip->saddr;
    __be16 port = tcp->source;
    __u32 expected = cookie((__u64)ip->daddr << 32 | client, (__u32)tcp->dest << 16 | port);
    if (!tcp->syn)
        return bpf_ntohl(tcp->ack_seq) - expected < 1U << 30 ? XDP_PASS : XDP_DROP;
    ip->saddr = ip->daddr;
    ip->daddr = client;
    tcp->source = tcp->dest;
    tcp->dest = port;
    __be32 acknowledged = bpf_htonl(bpf_ntohl(tcp->seq) + 1);
    mend_checksum(&tcp->check, tcp->ack_seq, acknowledged);
    mend_checksum(&tcp->check, tcp->seq, bpf_htonl(expected));
    mend_checksum(&tcp->check, 0, bpf_htons(0x10));
    tcp->ack_seq = acknowledged;
    tcp->seq = bpf_htonl(expected);
    tcp->ack = 1;
    return XDP_TX;
}

char LICENSE[] SEC("license") = "GPL";
