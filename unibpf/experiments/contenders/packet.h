/* The peers' helpers for packets. xdp_md holds 32-bit pointers, so packets lie in low memory. */
#pragma once

#include "maps.h"

enum { HEADROOM = 216 };

struct context;
typedef __u64 entry(struct context *context, __u64 size);

struct context {
    struct xdp_md xdp;
    __u32 floor;
    __u32 tail_calls;
    entry *next;
};

INLINE long adjust_head(void *xdp, int delta)
{
    struct context *context = xdp;
    __u32 data = context->xdp.data + delta;
    if (data < context->floor || data + 14 > context->xdp.data_end)
        return -EINVAL;
    context->xdp.data = context->xdp.data_meta = data;
    return 0;
}

INLINE long load_bytes(struct xdp_md *xdp, __u32 offset, void *to, __u32 size)
{
    if ((__u64)offset + size > xdp->data_end - xdp->data)
        return -EINVAL;
    __builtin_memcpy(to, (void *)(long)xdp->data + offset, size);
    return 0;
}

INLINE __s64 csum_diff(const __u32 *from, __u32 from_size, const __u32 *to, __u32 to_size,
                       __u32 seed)
{
    __u64 sum = seed;
    for (__u32 i = 0; i < from_size / 4; i++)
        sum += ~from[i];
    for (__u32 i = 0; i < to_size / 4; i++)
        sum += to[i];
    __u32 half = (sum + (sum << 32 | sum >> 32)) >> 32;
    return (half + (half << 16 | half >> 16)) >> 16;
}
