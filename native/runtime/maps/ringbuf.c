#include "ringbuf.h"

static const char *check(const struct ub_layout *map)
{
    bool power_of_two = !(map->max_entries & (map->max_entries - 1));
    if (map->key_size || map->value_size)
        return "it must have no keys and no values";
    return power_of_two && map->max_entries >= UNIBPF_PAGE
               ? NULL
               : "its max_entries must be a power of two, and at least 4096";
}

static uint64_t memory(const struct ub_layout *map)
{
    return sizeof(struct ub_ring) + map->max_entries + ub_ring_footprint(UB_MAX_EVENT);
}

const struct ub_map_operations ub_ringbuf_operations = {.check = check, .memory = memory};

static struct ub_ring_header *oldest(const struct ub_layout *map)
{
    return (struct ub_ring_header *)ub_at(map->box, ub_ring_place(map, ub_ring(map)->consumed));
}

/* The program may have overwritten the positions and the sizes. Each step erases a header, which it
 * has paid to write, so it cannot have the same memory walked again. */
bool ub_ringbuf_peek(struct ub_map *map, struct ub_span *record)
{
    struct ub_ring *ring = ub_ring(&map->layout);
    while (map->has_records) {
        const struct ub_ring_header *header = oldest(&map->layout);
        uint64_t room = ring->produced - ring->consumed - sizeof(*header);
        if (room >= map->layout.max_entries || header->state == UB_RECORD_NONE) {
            ring->consumed = ring->produced;
            break;
        }
        *record = (struct ub_span){(const uint8_t *)(header + 1),
                                   ub_min(header->size, ub_min(room, UB_MAX_EVENT))};
        if (header->state == UB_RECORD_SUBMITTED)
            return true;
        ub_ringbuf_consume(map, *record);
    }
    return false;
}

void ub_ringbuf_consume(struct ub_map *map, struct ub_span record)
{
    oldest(&map->layout)->state = UB_RECORD_NONE;
    ub_ring(&map->layout)->consumed += ub_ring_footprint(record.size);
}

uint64_t ub_ringbuf_take_drops(struct ub_map *map)
{
    uint64_t dropped = map->has_records ? ub_ring(&map->layout)->dropped : 0;
    if (dropped)
        ub_ring(&map->layout)->dropped = 0;
    return dropped;
}
