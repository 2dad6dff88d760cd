/* Removes a frame's outer VLAN tag, if it has one. A frame that ends within its header is dropped.
 *
 *     BPFRewriter(strip_vlan.c) */
#include "frame.h"

enum { ABORT, SUCCESS };

SEC("bpffilter")
int strip_vlan(struct bpffilter_md *ctx)
{
    struct ethhdr *ethernet = ctx->data;
    if (ctx->data + ETH_HLEN > ctx->data_end)
        return ABORT;
    if (!is_vlan(ethernet->h_proto))
        return SUCCESS;
    if (ctx->data + ETH_HLEN + VLAN_TAG > ctx->data_end)
        return ABORT;
    __builtin_memmove(ctx->data + VLAN_TAG, ctx->data, 2 * ETH_ALEN);
    return bpf_packet_add_space(-VLAN_TAG, 0) ? ABORT : SUCCESS;
}
