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

/* A record that starts near the end runs on into spare room, so none is ever split. */
static uint64_t memory(const struct ub_layout *map)
{
    return (uint64_t)map->max_entries + UB_MAX_EVENT;
}

const struct ub_map_operations ub_ringbuf_operations = {.check = check, .memory = memory};

static uint64_t footprint(uint64_t size)
{
    return sizeof(struct ub_ring_header) + ub_round_up(size, 8);
}

static uint32_t header_at(const struct ub_map *map, uint64_t position)
{
    return map->layout.offset + (position & (map->layout.max_entries - 1));
}

uint32_t ub_ringbuf_reserve(struct ub_map *map, uint64_t size)
{
    if (size > UB_MAX_EVENT ||
        map->produced + footprint(size) - map->consumed >= map->layout.max_entries)
        return 0;
    uint32_t offset = header_at(map, map->produced);
    *(struct ub_ring_header *)ub_at(map->layout.box, offset) =
        (struct ub_ring_header){.size = size};
    map->produced += footprint(size);
    return offset + sizeof(struct ub_ring_header);
}

bool ub_ringbuf_peek(struct ub_map *map, struct ub_span *record)
{
    while (map->consumed < map->produced) {
        const struct ub_ring_header *header =
            (const void *)ub_at(map->layout.box, header_at(map, map->consumed));
        /* The program may have overwritten the size. */
        uint64_t room = ub_min(map->produced - map->consumed - sizeof(*header), UB_MAX_EVENT);
        *record = (struct ub_span){(const uint8_t *)(header + 1), ub_min(header->size, room)};
        if (header->submitted)
            return true;
        ub_ringbuf_consume(map, *record);
    }
    return false;
}

void ub_ringbuf_consume(struct ub_map *map, struct ub_span record)
{
    map->consumed += footprint(record.size);
}
