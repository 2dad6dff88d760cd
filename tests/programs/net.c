/* For the tests of BPF elements. Most do what the packet's first byte says. */
#include <unibpf/bpf.h>

const volatile __u8 mark;
__u64 seen;

SEC("bpffilter")
int obey(struct bpffilter_md *ctx)
{
    __u8 *data = ctx->data;
    if (ctx->data + 3 > ctx->data_end)
        return 0;
    seen++;
    data[1] = ctx->port;
    data[2] = mark;
    while (data[0] == 255 && *(volatile __u64 *)&seen)
        continue;
    return data[0];
}

SEC("bpffilter")
int resize(struct bpffilter_md *ctx)
{
    signed char *data = ctx->data;
    return ctx->data + 2 <= ctx->data_end && !bpf_packet_add_space(data[0] * 4, data[1] * 16);
}

SEC("xdp")
int obey_xdp(struct xdp_md *ctx)
{
    __u8 *data = (void *)(long)ctx->data;
    if (data + 2 > (__u8 *)(long)ctx->data_end)
        return XDP_ABORTED;
    data[1] = ctx->ingress_ifindex;
    return data[0];
}

SEC("xdp")
int scribble(struct xdp_md *ctx)
{
    bpf_xdp_store_bytes(ctx, 0, "twenty secret bytes", 20);
    return XDP_PASS;
}
