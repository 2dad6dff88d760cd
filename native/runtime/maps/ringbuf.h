/* Ring buffers. Records lie in the box; the positions in the ring are kept outside it. */
#pragma once

#include "map.h"

struct ub_ring_header {
    ub_box_u32 size;
    ub_box_u32 submitted;
};

/* Returns the box offset of `size` bytes, or 0. The record counts as discarded until it is
 * submitted, so one that a program leaks, or holds when it faults, blocks nothing. */
uint32_t ub_ringbuf_reserve(struct ub_map *map, uint64_t size);

/* Finds the oldest submitted record. It stays in the ring until ub_ringbuf_consume. */
bool ub_ringbuf_peek(struct ub_map *map, struct ub_span *record);
void ub_ringbuf_consume(struct ub_map *map, struct ub_span record);

static inline void ub_ringbuf_finish(uint8_t *box, uint32_t record, bool submit)
{
    ((struct ub_ring_header *)ub_at(box, record - sizeof(struct ub_ring_header)))->submitted =
        submit;
}
