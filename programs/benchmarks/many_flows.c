/* Gives UDP packets each of `flows` source ports in turn, so that one source makes many flows. */
#include "../net/frame.h"

const volatile __u32 flows = 1;
__u32 next;

SEC("bpffilter")
int many_flows(struct bpffilter_md *ctx)
{
    __be16 *port = ctx->data + ETH_HLEN + sizeof(struct iphdr);
    if ((void *)(port + 1) > ctx->data_end)
        return XDP_DROP;
    next = next + 1 < flows ? next + 1 : 0;
    *port = bpf_htons(1024 + next);
    return XDP_PASS;
}
