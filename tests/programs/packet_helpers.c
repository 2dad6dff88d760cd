/* Each program takes two signed numbers from the packet, and returns what its helper does. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define PROGRAM(name, ...)                                                                         \
    SEC("xdp") int name(struct xdp_md *ctx)                                                        \
    {                                                                                              \
        __s32 *in = (void *)(long)ctx->data;                                                       \
        if (in + 8 > (__s32 *)(long)ctx->data_end)                                                 \
            return 0;                                                                              \
        __s32 a = in[0];                                                                           \
        __s32 b = in[1];                                                                           \
        __VA_ARGS__;                                                                               \
    }

/* Linux leaves whatever was there in the space that the head gains. */
static __always_inline long grow_head(struct xdp_md *ctx, int delta)
{
    long result = bpf_xdp_adjust_head(ctx, delta);
    for (int i = 0; i < 256 && i < -delta && !result; i++)
        bpf_xdp_store_bytes(ctx, i, "x", 1);
    return result;
}

static __always_inline long with_meta(struct xdp_md *ctx, int delta)
{
    long result = bpf_xdp_adjust_meta(ctx, delta);
    __u32 *meta = (void *)(long)ctx->data_meta;
    if (meta + 1 > (__u32 *)(long)ctx->data)
        return result;
    *meta = 77;
    bpf_xdp_adjust_head(ctx, 4);
    meta = (void *)(long)ctx->data_meta;
    result = meta + 1 > (__u32 *)(long)ctx->data ? -1 : *meta;
    bpf_xdp_adjust_meta(ctx, -delta);
    return result;
}

PROGRAM(head, return grow_head(ctx, a))
PROGRAM(tail, return bpf_xdp_adjust_tail(ctx, a))
PROGRAM(meta, return with_meta(ctx, a))
PROGRAM(length, return bpf_xdp_get_buff_len(ctx))
PROGRAM(load, __u32 word = 5; long result = bpf_xdp_load_bytes(ctx, a, &word, 4);
        return result ? result : word)
PROGRAM(store, return bpf_xdp_store_bytes(ctx, a, &b, 4))
PROGRAM(csum_both, return bpf_csum_diff((__be32 *)in, 8, (__be32 *)in + 2, 24, b))
PROGRAM(csum_add, return bpf_csum_diff(0, 0, (__be32 *)in, 32, b))
PROGRAM(csum_remove, return bpf_csum_diff((__be32 *)in, 12, 0, 0, b))

char LICENSE[] SEC("license") = "GPL";
