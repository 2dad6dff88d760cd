/* Scores each packet with a small neural network in fixed point, whose weights are in a map. */
#include "../maps.h"
#include "../packet.h"

enum { FEATURES = 6, NEURONS = 8 };

struct network {
    __s16 hidden[NEURONS][FEATURES];
    __s16 bias[NEURONS];
    __s16 output[NEURONS];
};

MAP(model, BPF_MAP_TYPE_ARRAY, 1, __u32, struct network);

SEC("xdp")
int classify(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    __u32 zero = 0;
    struct network *network = bpf_map_lookup_elem(&model, &zero);
    if (!network || !find_flow(ctx, &packet, &flow))
        return XDP_PASS;
    __s32 features[FEATURES] = {
        bpf_ntohs(packet.ip->tot_len) / 6 - 128, packet.ip->ttl - 128,
        bpf_ntohs(flow.source_port) / 256 - 128, bpf_ntohs(flow.destination_port) % 251 - 128,
        flow.protocol == IPPROTO_TCP ? 64 : -64, (bpf_ntohl(flow.source) >> 24) - 128};
    __s64 score = 0;
    for (int neuron = 0; neuron < NEURONS; neuron++) {
        __s32 sum = network->bias[neuron];
        for (int i = 0; i < FEATURES; i++)
            sum += network->hidden[neuron][i] * features[i];
        if (sum > 0)
            score += (__s64)(sum >> 8) * network->output[neuron];
    }
    return score > 0 ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
