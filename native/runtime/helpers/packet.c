/* Resizing, copying and summing packets. */
#include "bytes.h"
#include "helper.h"
#include "resize.h"

#include <unibpf/helper_ids.h>

__attribute__((always_inline)) static inline int resize(struct ub_run *run, bool is_xdp,
                                                        int64_t head, int64_t tail)
{
    ub_charge_bytes(run, ub_min((head < 0 ? -head : 0) + (tail > 0 ? tail : 0), UB_MAX_DATA));
    return ub_resize(run->box, is_xdp, head, tail);
}

UB_HELPER(adjust_head, context, delta, _3, _4, _5)
{
    return resize(run, true, (int32_t)delta, 0);
}

UB_HELPER(adjust_tail, context, delta, _3, _4, _5)
{
    return resize(run, true, 0, (int32_t)delta);
}

/* A positive amount adds space at that end, and a negative one removes it. */
UB_HELPER(add_space, head, tail, _3, _4, _5)
{
    return resize(run, false, -(int64_t)(int32_t)head, (int32_t)tail);
}

UB_HELPER(adjust_meta, context, delta, _3, _4, _5)
{
    struct ub_extent packet = *ub_current_packet(run->box);
    int64_t meta = (int64_t)packet.meta + (int32_t)delta;
    if (meta < packet.floor || meta > packet.data)
        return -UB_EINVAL;
    if ((packet.data - meta) % 4 || packet.data - meta > UB_MAX_META)
        return -UB_EACCES;
    if (meta < packet.meta)
        ub_zero(run->box, meta, ub_min(packet.meta - meta, UB_MAX_META));
    packet.meta = meta;
    ub_set_extent(run->box, true, packet);
    return 0;
}

static int check_range(struct ub_run *run, uint32_t offset, uint32_t size)
{
    ub_charge_bytes(run, size);
    return ub_check_range(ub_current_length(run->box), offset, size);
}

UB_HELPER(load_bytes, context, offset, to, size, _5)
{
    int error = check_range(run, offset, size);
    /* The verifier counts the buffer as written either way. */
    if (error)
        ub_zero(run->box, to, size);
    else
        ub_move(run->box, to, ub_current_xdp(run->box)->data + offset, size);
    return error;
}

UB_HELPER(store_bytes, context, offset, from, size, _5)
{
    int error = check_range(run, offset, size);
    if (!error)
        ub_move(run->box, ub_current_xdp(run->box)->data + offset, from, size);
    return error;
}

UB_HELPER(buffer_length, context, _2, _3, _4, _5)
{
    return ub_current_length(run->box);
}

UB_HELPER(csum_diff, from, from_size, to, to_size, seed)
{
    ub_charge(run, (uint32_t)from_size / 4 + (uint32_t)to_size / 4);
    return ub_csum_diff(ub_at(run->box, from), from_size, ub_at(run->box, to), to_size, seed);
}

#define MOVES .trait = "moves-packet", .uses_extent = true

const struct ub_helper ub_packet_helpers[] = {
    {28, "bpf_csum_diff", csum_diff,
     .arguments = {UB_ARG_READABLE_OR_NULL, UB_ARG_SIZE_OR_ZERO, UB_ARG_READABLE_OR_NULL,
                   UB_ARG_SIZE_OR_ZERO, UB_ARG_ANYTHING}},
    {44,
     "bpf_xdp_adjust_head",
     adjust_head,
     {UB_ARG_CONTEXT, UB_ARG_ANYTHING},
     .only = UB_XDP,
     MOVES},
    {54,
     "bpf_xdp_adjust_meta",
     adjust_meta,
     {UB_ARG_CONTEXT, UB_ARG_ANYTHING},
     .only = UB_XDP,
     MOVES},
    {65,
     "bpf_xdp_adjust_tail",
     adjust_tail,
     {UB_ARG_CONTEXT, UB_ARG_ANYTHING},
     .only = UB_XDP,
     MOVES},
    {188, "bpf_xdp_get_buff_len", buffer_length, {UB_ARG_CONTEXT}, .only = UB_XDP},
    {189, "bpf_xdp_load_bytes", load_bytes,
     .arguments = {UB_ARG_CONTEXT, UB_ARG_ANYTHING, UB_ARG_WRITABLE, UB_ARG_SIZE}, .only = UB_XDP},
    {190, "bpf_xdp_store_bytes", store_bytes,
     .arguments = {UB_ARG_CONTEXT, UB_ARG_ANYTHING, UB_ARG_READABLE, UB_ARG_SIZE}, .only = UB_XDP},
    {UNIBPF_FUNC_packet_add_space, "bpf_packet_add_space", add_space,
     .arguments = {UB_ARG_ANYTHING, UB_ARG_ANYTHING}, .only = UB_BPFFILTER, MOVES},
    {0},
};
