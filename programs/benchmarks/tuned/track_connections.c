/* Follows TCP connections from SYN to FIN. Each has a number from a stack, and counters by it. */
#include "../maps.h"
#include "../packet.h"

#include <linux/tcp.h>

struct connection {
    __u32 id;
    __u32 established;
    __u32 last_sequence;
};

MAP(connections, BPF_MAP_TYPE_HASH, 4096, struct flow, struct connection);
MAP(totals, BPF_MAP_TYPE_ARRAY, 4096, __u32, struct traffic);

struct {
    __uint(type, BPF_MAP_TYPE_STACK);
    __uint(max_entries, 4096);
    __type(value, __u32);
} free_ids SEC(".maps");

SEC("xdp")
int track_connections(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    struct tcphdr *tcp = find_transport(&packet, IPPROTO_TCP, sizeof(*tcp));
    if (!tcp)
        return XDP_PASS;
    struct flow flow = {packet.ip->saddr, packet.ip->daddr, tcp->source, tcp->dest, IPPROTO_TCP};
    struct connection *known = bpf_map_lookup_elem(&connections, &flow);
    if (!known) {
        struct connection fresh = {.last_sequence = bpf_ntohl(tcp->seq)};
        if (!tcp->syn || bpf_map_pop_elem(&free_ids, &fresh.id))
            return XDP_DROP;
        return bpf_map_update_elem(&connections, &flow, &fresh, BPF_NOEXIST) ? XDP_DROP : XDP_PASS;
    }
    __u32 id = known->id;
    known->established |= tcp->ack;
    known->last_sequence = bpf_ntohl(tcp->seq);
    struct traffic *traffic = bpf_map_lookup_elem(&totals, &id);
    if (traffic)
        count(traffic, ctx);
    if (tcp->fin || tcp->rst) {
        bpf_map_delete_elem(&connections, &flow);
        bpf_map_push_elem(&free_ids, &id, BPF_ANY);
    }
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
