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

/* The program may have overwritten the positions and the sizes. Each step leaves less to read. */
bool ub_ringbuf_peek(struct ub_map *map, struct ub_span *record)
{
    const struct ub_layout *layout = &map->layout;
    struct ub_ring *ring = ub_ring(layout);
    while (map->has_records) {
        uint64_t room = ring->produced - ring->consumed - sizeof(struct ub_ring_header);
        if (room >= layout->max_entries) {
            ring->consumed = ring->produced;
            break;
        }
        const struct ub_ring_header *header =
            (const void *)ub_at(layout->box, ub_ring_place(layout, ring->consumed));
        *record = (struct ub_span){(const uint8_t *)(header + 1),
                                   ub_min(header->size, ub_min(room, UB_MAX_EVENT))};
        if (header->submitted)
            return true;
        ub_ringbuf_consume(map, *record);
    }
    return false;
}

void ub_ringbuf_consume(struct ub_map *map, struct ub_span record)
{
    ub_ring(&map->layout)->consumed += ub_ring_footprint(record.size);
}

uint64_t ub_ringbuf_take_drops(struct ub_map *map)
{
    uint64_t dropped = map->has_records ? ub_ring(&map->layout)->dropped : 0;
    if (dropped)
        ub_ring(&map->layout)->dropped = 0;
    return dropped;
}
