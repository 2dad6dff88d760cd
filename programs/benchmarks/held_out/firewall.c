/* A stateless firewall for IPv4 and IPv6, with its rules in the code. */
#include "../packet.h"

#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

const volatile __u16 admin_port = 22;
const volatile __u8 least_ttl = 2;

static __always_inline int judge(void *header, void *end, __u8 protocol, int inside)
{
    if (protocol == IPPROTO_TCP) {
        struct tcphdr *tcp = header;
        if ((void *)(tcp + 1) > end || tcp->doff < 5)
            return XDP_DROP;
        if ((tcp->syn && (tcp->fin || tcp->rst)) || !(tcp->syn || tcp->ack || tcp->rst))
            return XDP_DROP;
        __u16 port = bpf_ntohs(tcp->dest);
        if (port == admin_port)
            return inside ? XDP_PASS : XDP_DROP;
        return !tcp->syn || port == 80 || port == 443 ? XDP_PASS : XDP_DROP;
    }
    if (protocol == IPPROTO_UDP) {
        struct udphdr *udp = header;
        if ((void *)(udp + 1) > end || bpf_ntohs(udp->len) < sizeof(*udp))
            return XDP_DROP;
        __u16 port = bpf_ntohs(udp->dest);
        return port == 53 || port == 443 || port >= 32768 ? XDP_PASS : XDP_DROP;
    }
    return protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6 ? XDP_PASS : XDP_DROP;
}

SEC("xdp")
int firewall(struct xdp_md *ctx)
{
    void *end = (void *)(long)ctx->data_end;
    struct ethhdr *ethernet = (void *)(long)ctx->data;
    void *at = ethernet + 1;
    if (at + 4 > end)
        return XDP_DROP;
    __be16 type = ethernet->h_proto;
    if (type == bpf_htons(ETH_P_8021Q)) {
        type = ((__be16 *)at)[1];
        at += 4;
    }
    if (type == bpf_htons(ETH_P_IP)) {
        struct iphdr *ip = at;
        if ((void *)(ip + 1) > end || ip->ihl < 5 || ip->ttl < least_ttl)
            return XDP_DROP;
        __u32 source = bpf_ntohl(ip->saddr);
        if (source >> 24 == 127 || source >> 28 >= 14 || ip->frag_off & bpf_htons(0x1fff))
            return XDP_DROP;
        return judge(at + ip->ihl * 4, end, ip->protocol, source >> 24 == 10);
    }
    if (type == bpf_htons(ETH_P_IPV6)) {
        struct ipv6hdr *ip = at;
        if ((void *)(ip + 1) > end || ip->hop_limit < least_ttl)
            return XDP_DROP;
        return judge(ip + 1, end, ip->nexthdr, ip->saddr.in6_u.u6_addr8[0] == 0xfd);
    }
    return type == bpf_htons(ETH_P_ARP) ? XDP_PASS : XDP_DROP;
}

char LICENSE[] SEC("license") = "GPL";
