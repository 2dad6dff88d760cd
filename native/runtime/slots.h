/* What the runtime, the helpers and native code tell each other about the packets of a run.
 *
 * It lies in the box, so that native code can go from packet to packet, and move one, without a
 * gate. An unverified program can change all of it: the runtime clamps whatever it reads back. */
#pragma once

#include "speculation.h"
#include "text.h"

/* A packet: box offsets, with floor <= meta <= data <= end <= ceiling. The context only holds a
 * copy. */
struct ub_extent {
    ub_box_u32 floor, meta, data, end, ceiling;
};

/* Each packet of a burst has a context, and a slot at the same distance from the first. */
struct ub_slot {
    struct ub_extent packet;
    ub_box_u32 unused;
    ub_box_u64 value;
};

struct ub_slots {
    struct ub_slot each[UB_BURST];
    ub_box_u32 current; /* the context of the packet that is being run */
    ub_box_u32 next_note;
};

/* Behind the contexts, a scout lists the offsets that the runs will need. */
enum { UB_NOTED = UB_CONTEXT + UB_BURST * UB_SLOT_SIZE, UB_MAX_NOTED = 512, UB_NOTED_LINK = 1 };

_Static_assert(offsetof(struct ub_slot, value) == UB_SLOT_VALUE - (UB_SLOTS - UB_CONTEXT) &&
                   offsetof(struct ub_slots, current) == UB_CURRENT - UB_SLOTS &&
                   UB_NOTED + 4 * UB_MAX_NOTED <= UB_CONTEXT + UNIBPF_PAGE,
               "native code finds these by the numbers in abi.h");

static inline struct ub_slots *ub_slots(uint8_t *box)
{
    return (struct ub_slots *)(box + UB_SLOTS);
}

static inline uint32_t ub_context_of(uint32_t slot)
{
    return UB_CONTEXT + slot * UB_SLOT_SIZE;
}

static inline struct ub_extent *ub_current_packet(uint8_t *box)
{
    return (struct ub_extent *)ub_at(box, ub_slots(box)->current + (UB_SLOTS - UB_CONTEXT));
}

/* For a run of one packet. */
static inline void ub_set_only_packet(uint8_t *box, struct ub_extent packet)
{
    ub_slots(box)->current = UB_CONTEXT;
    ub_slots(box)->each[0].packet = packet;
}

/* The bytes that a run has left in a slot, kept within these bounds and the longest packet. */
static inline struct ub_span ub_slot_packet(uint8_t *box, uint32_t slot, uint32_t floor,
                                            uint32_t ceiling)
{
    struct ub_extent packet = ub_slots(box)->each[slot].packet;
    uint32_t data = ub_min(packet.data < floor ? floor : packet.data, ceiling);
    uint32_t room = ub_min(ceiling - data, UB_MAX_DATA);
    return (struct ub_span){box + data, ub_min(packet.end - data, room)};
}

/* With UB_NOTED_LINK, the word there holds the offset of a node, which starts with the next. */
static inline void ub_note(uint8_t *box, uint32_t offset)
{
    uint32_t place = ub_min(ub_slots(box)->next_note, UB_NOTED + 4 * (UB_MAX_NOTED - 1));
    ub_slots(box)->next_note = place + 4;
    *ub_word(box, place) = offset;
}
