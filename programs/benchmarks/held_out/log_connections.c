/* Reports each TCP segment that opens or closes a connection. */
#include "../packet.h"

#include <linux/tcp.h>

struct event {
    struct flow flow;
    __u32 sequence;
    __u16 window;
    __u8 ttl;
    __u8 opens;
};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 24);
} events SEC(".maps");

__u64 lost;

SEC("xdp")
int log_connections(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    struct iphdr *ip = packet.ip;
    struct tcphdr *tcp = find_transport(&packet, IPPROTO_TCP, sizeof(*tcp));
    if (!tcp || !(tcp->syn || tcp->fin || tcp->rst))
        return XDP_PASS;
    struct event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
    if (!event) {
        __sync_fetch_and_add(&lost, 1);
        return XDP_PASS;
    }
    event->flow = (struct flow){ip->saddr, ip->daddr, tcp->source, tcp->dest, IPPROTO_TCP};
    event->sequence = bpf_ntohl(tcp->seq);
    event->window = bpf_ntohs(tcp->window);
    event->ttl = ip->ttl;
    event->opens = tcp->syn;
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
