/* Queues and stacks: a ring of values, oldest first. They differ in the end that they take from. */
#pragma once

#include "layout.h"

struct ub_queue_header {
    ub_box_u32 oldest;
    ub_box_u32 count;
};

static inline struct ub_queue_header *ub_queue_header(const struct ub_layout *map)
{
    return (struct ub_queue_header *)ub_at(map->box, map->offset);
}

static inline uint8_t *ub_queue_slot(const struct ub_layout *map, uint32_t age)
{
    uint32_t index = (ub_queue_header(map)->oldest + age) % map->max_entries;
    return ub_at(map->box,
                 map->offset + (uint32_t)sizeof(struct ub_queue_header) + index * map->value_size);
}

static inline void ub_queue_drop_oldest(const struct ub_layout *map)
{
    struct ub_queue_header *header = ub_queue_header(map);
    header->oldest = (header->oldest + 1) % map->max_entries;
    header->count--;
}

static inline int ub_queue_push(const struct ub_layout *map, const void *value, uint64_t flags)
{
    struct ub_queue_header *header = ub_queue_header(map);
    if (flags != UB_ANY && flags != UB_EXIST)
        return -UB_EINVAL;
    if (header->count >= map->max_entries) {
        if (flags != UB_EXIST)
            return -UB_E2BIG;
        ub_queue_drop_oldest(map);
    }
    ub_copy(ub_queue_slot(map, header->count++), value, map->value_size);
    return 0;
}

/* The value that is `position` takes away. */
static inline const uint8_t *ub_queue_upcoming(const struct ub_layout *map,
                                               enum ub_map_type_id type, uint32_t position)
{
    uint32_t count = ub_queue_header(map)->count;
    if (position >= ub_min(count, map->max_entries))
        return NULL;
    return ub_queue_slot(map, type == UB_STACK ? count - 1 - position : position);
}

static inline int ub_queue_take(const struct ub_layout *map, enum ub_map_type_id type, void *value,
                                bool remove)
{
    const uint8_t *next = ub_queue_upcoming(map, type, 0);
    if (!next) {
        ub_clear(value, map->value_size);
        return -UB_ENOENT;
    }
    ub_copy(value, next, map->value_size);
    if (remove && type == UB_STACK)
        ub_queue_header(map)->count--;
    else if (remove)
        ub_queue_drop_oldest(map);
    return 0;
}
