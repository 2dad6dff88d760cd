/* Sends packets to each output in turn, whatever their flow.
 *
 *     BPFClassifier(round_robin.c, SET outputs=3)
 *
 * Fragments go by their packet's identifier instead, so that one server gets them all. */
#include "frame.h"

const volatile __u32 outputs = 2;

__u64 turn;

SEC("bpffilter")
int round_robin(struct bpffilter_md *ctx)
{
    struct frame frame;
    enum kind kind = parse(ctx, &frame);
    if (kind != IPV4)
        return balance_other(kind);
    return (frame.fragment ? bpf_ntohs(frame.ip->id) : turn++) % outputs;
}
