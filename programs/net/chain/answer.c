/* Turns a UDP packet round, with this server's number in place of the first byte of its data. */
#include "../frame.h"

#include <linux/udp.h>

const volatile __u8 number = 1;

SEC("bpffilter")
int answer(struct bpffilter_md *ctx)
{
    struct frame frame;
    if (parse(ctx, &frame) != IPV4 || frame.fragment)
        return 0;
    struct udphdr *udp = frame.transport;
    __u8 *data = (__u8 *)(udp + 1);
    if (frame.size <= sizeof *udp || (void *)(data + 1) > ctx->data_end)
        return 0;

    frame.ip->saddr = frame.flow.destination;
    frame.ip->daddr = frame.flow.source;
    udp->source = frame.flow.destination_port;
    udp->dest = frame.flow.source_port;
    *data = '0' + number;
    return 1;
}
