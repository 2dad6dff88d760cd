/* A ring buffer is a header, the ring, and spare room. A record that starts near the ring's end
 * runs on into that room, so none is ever split. */
#pragma once

#include "map.h"

struct ub_ring {
    ub_box_u64 produced, consumed; /* in bytes since it was made */
    ub_box_u64 dropped;            /* records that did not fit, since the runtime last looked */
};

/* Followed by the record. */
struct ub_ring_header {
    ub_box_u32 size;
    ub_box_u32 state;
};

enum { UB_RECORD_NONE, UB_RECORD_DISCARDED, UB_RECORD_SUBMITTED };

/* Finds the oldest submitted record. It stays in the ring until ub_ringbuf_consume. These take any
 * map, and find nothing in one that is no ring buffer. */
bool ub_ringbuf_peek(struct ub_map *map, struct ub_span *record);
void ub_ringbuf_consume(struct ub_map *map, struct ub_span record);
uint64_t ub_ringbuf_take_drops(struct ub_map *map);

static inline struct ub_ring *ub_ring(const struct ub_layout *map)
{
    return (struct ub_ring *)ub_at(map->box, map->offset);
}

static inline uint32_t ub_ring_place(const struct ub_layout *map, uint32_t position)
{
    return map->offset + (uint32_t)sizeof(struct ub_ring) + (position & (map->max_entries - 1));
}

static inline uint64_t ub_ring_footprint(uint64_t size)
{
    return sizeof(struct ub_ring_header) + ub_round_up(size, 8);
}

/* Returns the box offset of `size` bytes, or 0. The record counts as discarded until it is
 * submitted, so one that a program leaks, or holds when it faults, blocks nothing. */
static inline uint32_t ub_ringbuf_reserve(const struct ub_layout *map, uint64_t size)
{
    struct ub_ring *ring = ub_ring(map);
    uint64_t start = ring->produced;
    uint64_t end = start + ub_ring_footprint(size);
    if (size > UB_MAX_EVENT || end - ring->consumed >= map->max_entries) {
        ring->dropped++;
        return 0;
    }
    ring->produced = end;
    uint32_t offset = ub_ring_place(map, start);
    *(struct ub_ring_header *)ub_at(map->box, offset) =
        (struct ub_ring_header){size, UB_RECORD_DISCARDED};
    return offset + sizeof(struct ub_ring_header);
}

static inline void ub_ringbuf_finish(uint8_t *box, uint32_t record, bool submit)
{
    ((struct ub_ring_header *)ub_at(box, record - sizeof(struct ub_ring_header)))->state =
        submit ? UB_RECORD_SUBMITTED : UB_RECORD_DISCARDED;
}

static inline int ub_ringbuf_output(const struct ub_layout *map, const void *data, uint64_t size,
                                    uint64_t flags)
{
    /* There is nobody to wake, so the two flags for that are accepted and mean nothing. */
    if (flags > 3)
        return -UB_EINVAL;
    uint32_t record = ub_ringbuf_reserve(map, size);
    if (!record)
        return -UB_EAGAIN;
    ub_copy(ub_at(map->box, record), data, size);
    ub_ringbuf_finish(map->box, record, true);
    return 0;
}
