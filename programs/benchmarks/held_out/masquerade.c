/* Source NAT for TCP. A connection takes a port from a queue, and gives it back when it ends. */
#include "../maps.h"
#include "../packet.h"

#include <linux/tcp.h>

MAP(bindings, BPF_MAP_TYPE_HASH, 4096, struct flow, __u32);

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 4096);
    __type(value, __u32);
} free_ports SEC(".maps");

const volatile __be32 outside = bpf_htonl(0xc6336401);

SEC("xdp")
int masquerade(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    struct iphdr *ip = packet.ip;
    struct tcphdr *tcp = find_transport(&packet, IPPROTO_TCP, sizeof(*tcp));
    if (!tcp)
        return XDP_PASS;
    struct flow flow = {ip->saddr, ip->daddr, tcp->source, tcp->dest, IPPROTO_TCP};
    __u32 *bound = bpf_map_lookup_elem(&bindings, &flow);
    __u32 port = bound ? *bound : 0;
    if (!bound && (bpf_map_pop_elem(&free_ports, &port) ||
                   bpf_map_update_elem(&bindings, &flow, &port, BPF_NOEXIST)))
        return XDP_DROP;
    if (tcp->fin || tcp->rst) {
        bpf_map_delete_elem(&bindings, &flow);
        bpf_map_push_elem(&free_ports, &port, BPF_ANY);
    }
    __be32 address = outside;
    __be16 source = bpf_htons(32768 + port);
    mend_checksum(&ip->check, ip->saddr, address);
    mend_checksum(&tcp->check, ip->saddr, address);
    mend_checksum(&tcp->check, tcp->source, source);
    ip->saddr = address;
    tcp->source = source;
    return XDP_TX;
}

char LICENSE[] SEC("license") = "GPL";
