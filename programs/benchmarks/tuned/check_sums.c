/* Drops IPv4 packets whose header checksum, or TCP or UDP checksum, is wrong. */
#include "../packet.h"

SEC("xdp")
int check_sums(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet) || packet.ip->ihl != 5)
        return XDP_PASS;
    struct iphdr *ip = packet.ip;
    if (fold_checksum(bpf_csum_diff(NULL, 0, (__be32 *)ip, sizeof(*ip), 0)))
        return XDP_DROP;
    if (ip->protocol != IPPROTO_TCP && ip->protocol != IPPROTO_UDP)
        return XDP_PASS;
    __u32 sum = (ip->saddr >> 16) + (ip->saddr & 0xffff) + (ip->daddr >> 16) + (ip->daddr & 0xffff);
    sum += bpf_htons(ip->protocol) + bpf_htons(bpf_ntohs(ip->tot_len) - sizeof(*ip));
    __u16 *words = (void *)(ip + 1);
    for (int i = 0; i < 740; i++) {
        if ((void *)(words + i + 1) > packet.end)
            break;
        sum += words[i];
    }
    return fold_checksum(sum) ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
