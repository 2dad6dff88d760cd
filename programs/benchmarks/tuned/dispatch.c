/* Hands each packet to a program for its protocol, by a tail call. */
#include "../maps.h"
#include "../packet.h"

#include <linux/tcp.h>
#include <linux/udp.h>

MAP(totals, BPF_MAP_TYPE_PERCPU_ARRAY, 4, __u32, struct traffic);

static __always_inline int conclude(struct xdp_md *ctx, __u32 verdict)
{
    struct traffic *traffic = bpf_map_lookup_elem(&totals, &verdict);
    if (traffic)
        count(traffic, ctx);
    return verdict;
}

SEC("xdp")
int on_tcp(struct xdp_md *ctx)
{
    struct packet packet;
    struct tcphdr *tcp = find_ip(ctx, &packet) ? find_transport(&packet, IPPROTO_TCP, 20) : NULL;
    return conclude(ctx, tcp && tcp->dest != bpf_htons(23) ? XDP_PASS : XDP_DROP);
}

SEC("xdp")
int on_udp(struct xdp_md *ctx)
{
    struct packet packet;
    struct udphdr *udp = find_ip(ctx, &packet) ? find_transport(&packet, IPPROTO_UDP, 8) : NULL;
    return conclude(ctx, udp && bpf_ntohs(udp->len) <= 1200 ? XDP_PASS : XDP_DROP);
}

SEC("xdp")
int on_icmp(struct xdp_md *ctx)
{
    struct packet packet;
    __u8 *type = find_ip(ctx, &packet) ? find_transport(&packet, IPPROTO_ICMP, 8) : NULL;
    return conclude(ctx, type && *type != 5 ? XDP_PASS : XDP_DROP);
}

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 32);
    __uint(key_size, sizeof(__u32));
    __array(values, int(struct xdp_md *));
} handlers SEC(".maps") = {
    .values = {[IPPROTO_ICMP] = on_icmp, [IPPROTO_TCP] = on_tcp, [IPPROTO_UDP] = on_udp}};

SEC("xdp")
int dispatch(struct xdp_md *ctx)
{
    struct packet packet;
    if (find_ip(ctx, &packet))
        bpf_tail_call(ctx, &handlers, packet.ip->protocol);
    return conclude(ctx, XDP_PASS);
}

char LICENSE[] SEC("license") = "GPL";
