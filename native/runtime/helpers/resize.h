/* The logic of the helpers that move a packet's ends, which native code inlines too. Space that a
 * packet gains is zeroed. */
#pragma once

#include "maps/layout.h"
#include "slots.h"

/* Linux keeps an XDP packet at least as long as an Ethernet header, and its metadata this short. */
enum { UB_ETHERNET_HEADER = 14, UB_MAX_META = UINT8_MAX };

/* Linux's xdp_md, or a bpffilter's context. */
static inline void ub_set_extent(uint8_t *box, bool is_xdp, struct ub_extent packet)
{
    uint32_t context = ub_slots(box)->current;
    struct ub_extent *old = ub_current_packet(box);
    old->meta = packet.meta;
    old->data = packet.data;
    old->end = packet.end;
    if (is_xdp) {
        ub_word(box, context)[0] = packet.data;
        ub_word(box, context)[1] = packet.end;
        ub_word(box, context)[2] = packet.meta;
    } else {
        ((ub_box_u64 *)ub_at(box, context))[0] = packet.data;
        ((ub_box_u64 *)ub_at(box, context))[1] = packet.end;
    }
}

/* It comes in whole words, and is rarely there at all. */
static inline void ub_move_meta(uint8_t *box, uint32_t to, uint32_t from, uint8_t size, bool back)
{
#pragma GCC unroll 1
    for (uint32_t i = 0; i < size / 4; i++) {
        uint32_t at = back ? 4 * i : size - 4 - 4 * i;
        *ub_word(box, to + at) = *ub_word(box, from + at);
    }
}

/* Moves the two ends by so many bytes. The metadata stays just in front of the packet. */
__attribute__((always_inline)) static inline int ub_resize(uint8_t *box, bool is_xdp, int64_t head,
                                                           int64_t tail)
{
    struct ub_extent old = *ub_current_packet(box);
    int64_t meta = old.meta + head;
    int64_t data = old.data + head;
    int64_t end = old.end + tail;
    if (head < -UB_MAX_DATA || tail > UB_MAX_DATA) /* whatever the extent has been made to say */
        return -UB_EINVAL;
    if (meta < old.floor || end - data < (is_xdp ? UB_ETHERNET_HEADER : 0) ||
        end - data > UB_MAX_DATA || end > old.ceiling)
        return -UB_EINVAL;
    if (__builtin_expect(is_xdp && head && meta != data, 0))
        ub_move_meta(box, meta, old.meta, data - meta, head < 0);
    if (head < 0)
        ub_clear(ub_at(box, data), -head);
    if (tail > 0)
        ub_clear(ub_at(box, old.end), tail);
    ub_set_extent(box, is_xdp, (struct ub_extent){.meta = meta, .data = data, .end = end});
    return 0;
}
