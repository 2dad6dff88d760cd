/* Keeps each flow on one output, with no state. When an output is added, the only flows that move
 * are those that it takes over.
 *
 *     BPFClassifier(consistent_hash.c, SET outputs=3)
 *
 * Only a first fragment has ports, so all fragments go by their addresses alone. Set `by_ports` to
 * 0 if they must meet the whole packets of their flow. */
#include "frame.h"

const volatile __u32 outputs = 2;
const volatile __u8 by_ports = 1;

/* SplitMix64's last step: each bit of the result depends on all of the number. */
static __always_inline __u64 mix(__u64 number)
{
    number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9;
    number = (number ^ number >> 27) * 0x94d049bb133111eb;
    return number ^ number >> 31;
}

SEC("bpffilter")
int consistent_hash(struct bpffilter_md *ctx)
{
    struct frame frame;
    enum kind kind = parse(ctx, &frame);
    if (kind != IPV4)
        return balance_other(kind);

    const struct flow *flow = &frame.flow;
    __u64 hash = mix((__u64)flow->source << 32 | flow->destination) + flow->protocol;
    if (by_ports && !frame.fragment)
        hash += (__u64)flow->source_port << 32 | (__u64)flow->destination_port << 16;

    /* Rendezvous hashing: the flow draws a lot for each output, and the highest wins. */
    int winner = NO_OUTPUT;
    __u64 highest = 0;
    for (__u32 output = 0; output < outputs; output++) {
        __u64 lot = mix(hash + output * 0x9e3779b97f4a7c15);
        if (lot >= highest) {
            highest = lot;
            winner = output;
        }
    }
    return winner;
}
