/* Three stages joined by tail calls. The first parses, and leaves the flow in a map. */
#include "../maps.h"
#include "../packet.h"

int filter_hosts(struct xdp_md *ctx);
int filter_ports(struct xdp_md *ctx);

MAP(scratch, BPF_MAP_TYPE_PERCPU_ARRAY, 1, __u32, struct flow);

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 4);
    __uint(key_size, sizeof(__u32));
    __array(values, int(struct xdp_md *));
} stages SEC(".maps") = {.values = {filter_hosts, filter_ports}};

static __always_inline struct flow *current_flow(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&scratch, &zero);
}

SEC("xdp")
int filter_ports(struct xdp_md *ctx)
{
    struct flow *flow = current_flow();
    if (!flow || flow->destination_port == bpf_htons(23) || bpf_ntohs(flow->source_port) < 1024)
        return XDP_DROP;
    bpf_tail_call(ctx, &stages, 2);
    return XDP_PASS;
}

SEC("xdp")
int filter_hosts(struct xdp_md *ctx)
{
    struct flow *flow = current_flow();
    if (!flow || flow->source == flow->destination || bpf_ntohl(flow->source) >> 28 >= 14)
        return XDP_DROP;
    bpf_tail_call(ctx, &stages, 1);
    return XDP_PASS;
}

SEC("xdp")
int filter_chain(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow *flow = current_flow();
    if (flow && find_flow(ctx, &packet, flow))
        bpf_tail_call(ctx, &stages, 0);
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
