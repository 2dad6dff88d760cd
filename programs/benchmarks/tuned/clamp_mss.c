/* Lowers the segment size that a TCP handshake offers, as the end of a tunnel does. */
#include "../packet.h"

#include <linux/tcp.h>

const volatile __u16 largest = 1400;

SEC("xdp")
int clamp_mss(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    struct tcphdr *tcp = find_transport(&packet, IPPROTO_TCP, sizeof(*tcp));
    if (!tcp || !tcp->syn)
        return XDP_PASS;
    __u8 *option = (void *)(tcp + 1);
    int left = tcp->doff * 4 - sizeof(*tcp);
#pragma unroll
    for (int i = 0; i < 8; i++) {
        if (left < 4 || (void *)(option + 4) > packet.end || option[0] == 0)
            break;
        if (option[0] == 2 && option[1] == 4) {
            __be16 *size = (__be16 *)(option + 2);
            __be16 limit = bpf_htons(largest);
            if (bpf_ntohs(*size) > bpf_ntohs(limit)) {
                mend_checksum(&tcp->check, *size, limit);
                *size = limit;
            }
            break;
        }
        __u8 length = option[0] == 1 ? 1 : option[1];
        if (!length || length > 40)
            return XDP_DROP;
        option += length;
        left -= length;
    }
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
