/* Resizing, copying and summing packets. Space that a packet gains is zeroed. */
#include "bytes.h"
#include "helper.h"

#include <unibpf/helper_ids.h>

/* Linux keeps an XDP packet at least as long as an Ethernet header. */
enum { ETHERNET_HEADER = 14 };

/* A header is short and a multiple of four bytes long, and that needs no call. */
__attribute__((always_inline)) static inline void zero(struct ub_run *run, int64_t from, int64_t to)
{
    enum { SHORT = 64 };
    if (from >= to)
        return;
    ub_charge_bytes(run, to - from);
    if (to - from > SHORT || (to - from) % 4)
        ub_zero(run->box, from, to - from);
    else
        for (; from < to; from += 4)
            *ub_word(run->box, from) = 0;
}

/* Moves the two ends of the packet. Its metadata stays just in front of it. */
__attribute__((always_inline)) static inline int resize(struct ub_run *run, int64_t head,
                                                        int64_t tail, int64_t shortest)
{
    struct ub_extent *packet = &run->packet;
    int64_t meta = packet->meta + head;
    int64_t data = packet->data + head;
    int64_t end = packet->end + tail;
    if (meta < packet->floor || end - data < shortest || end - data > UB_MAX_DATA ||
        end > packet->ceiling)
        return -UB_EINVAL;
    if (meta != data)
        ub_move(run->box, meta, packet->meta, data - meta);
    zero(run, data, data - head);
    zero(run, end - tail, end);
    packet->meta = meta;
    packet->data = data;
    packet->end = end;
    ub_run_publish_packet(run);
    return 0;
}

UB_HELPER(adjust_head, context, delta, _3, _4, _5)
{
    return resize(run, (int32_t)delta, 0, ETHERNET_HEADER);
}

UB_HELPER(adjust_tail, context, delta, _3, _4, _5)
{
    return resize(run, 0, (int32_t)delta, ETHERNET_HEADER);
}

/* A positive amount adds space at that end, and a negative one removes it. */
UB_HELPER(add_space, head, tail, _3, _4, _5)
{
    return resize(run, -(int64_t)(int32_t)head, (int32_t)tail, 0);
}

UB_HELPER(adjust_meta, context, delta, _3, _4, _5)
{
    int64_t meta = (int64_t)run->packet.meta + (int32_t)delta;
    if (meta < run->packet.floor || meta > run->packet.data)
        return -UB_EINVAL;
    if ((run->packet.data - meta) % 4 || run->packet.data - meta > UINT8_MAX)
        return -UB_EACCES;
    zero(run, meta, run->packet.meta);
    run->packet.meta = meta;
    ub_run_publish_packet(run);
    return 0;
}

static int check_range(struct ub_run *run, uint32_t offset, uint32_t size)
{
    ub_charge_bytes(run, size);
    return ub_check_range(run->packet.end - run->packet.data, offset, size);
}

UB_HELPER(load_bytes, context, offset, to, size, _5)
{
    int error = check_range(run, offset, size);
    /* The verifier counts the buffer as written either way. */
    if (error)
        ub_zero(run->box, to, size);
    else
        ub_move(run->box, to, run->packet.data + offset, size);
    return error;
}

UB_HELPER(store_bytes, context, offset, from, size, _5)
{
    int error = check_range(run, offset, size);
    if (!error)
        ub_move(run->box, run->packet.data + offset, from, size);
    return error;
}

UB_HELPER(buffer_length, context, _2, _3, _4, _5)
{
    return run->packet.end - run->packet.data;
}

UB_HELPER(csum_diff, from, from_size, to, to_size, seed)
{
    ub_charge(run, (uint32_t)from_size / 4 + (uint32_t)to_size / 4);
    return ub_csum_diff(ub_at(run->box, from), from_size, ub_at(run->box, to), to_size, seed);
}

#define MOVES .trait = "moves-packet"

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
