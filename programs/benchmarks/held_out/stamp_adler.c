/* Stamps the IPv4 identification with an Adler-32 of the payload, for finding duplicates. */
#include "../packet.h"

SEC("xdp")
int stamp_adler(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet) || packet.ip->ihl != 5)
        return XDP_PASS;
    struct iphdr *ip = packet.ip;
    __u8 *bytes = (void *)(ip + 1);
    __u32 low = 1;
    __u32 high = 0;
    for (int i = 0; i < 256; i++) {
        if ((void *)(bytes + i + 1) > packet.end)
            break;
        low += bytes[i];
        high += low;
    }
    ip->id = bpf_htons(low % 65521 ^ high % 65521);
    ip->check = 0;
    ip->check = fold_checksum(bpf_csum_diff(NULL, 0, (__be32 *)ip, sizeof(*ip), 0));
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
