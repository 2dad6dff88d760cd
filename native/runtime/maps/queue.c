/* Queues and stacks: a ring of values, oldest first. They differ in the end that they take from. */
#include "map.h"

struct header {
    ub_box_u32 oldest;
    ub_box_u32 count;
};

static struct header *header_of(const struct ub_layout *map)
{
    return (struct header *)ub_at(map->box, map->offset);
}

static uint8_t *slot(const struct ub_layout *map, uint32_t age)
{
    uint32_t index = (header_of(map)->oldest + age) % map->max_entries;
    return ub_at(map->box, map->offset + (uint32_t)sizeof(struct header) + index * map->value_size);
}

static void drop_oldest(const struct ub_layout *map)
{
    struct header *header = header_of(map);
    header->oldest = (header->oldest + 1) % map->max_entries;
    header->count--;
}

static const char *check(const struct ub_layout *map)
{
    return !map->key_size && map->value_size ? NULL : "it must have values and no keys";
}

static uint64_t memory(const struct ub_layout *map)
{
    return sizeof(struct header) + (uint64_t)map->max_entries * map->value_size;
}

static int push(const struct ub_map *map, const uint64_t *key, const void *value, uint64_t flags)
{
    const struct ub_layout *layout = &map->layout;
    struct header *header = header_of(layout);
    if (flags != UB_ANY && flags != UB_EXIST)
        return -UB_EINVAL;
    if (header->count >= layout->max_entries) {
        if (flags != UB_EXIST)
            return -UB_E2BIG;
        drop_oldest(layout);
    }
    memmove(slot(layout, header->count++), value, layout->value_size);
    return 0;
}

/* The value that is `position` takes away. */
static const uint8_t *upcoming(const struct ub_map *map, uint32_t position)
{
    uint32_t count = header_of(&map->layout)->count;
    if (position >= ub_min(count, map->layout.max_entries))
        return NULL;
    return slot(&map->layout, map->type->id == UB_STACK ? count - 1 - position : position);
}

static int take(const struct ub_map *map, void *value, bool remove)
{
    const uint8_t *next = upcoming(map, 0);
    if (!next) {
        memset(value, 0, map->layout.value_size);
        return -UB_ENOENT;
    }
    memmove(value, next, map->layout.value_size);
    if (remove && map->type->id == UB_STACK)
        header_of(&map->layout)->count--;
    else if (remove)
        drop_oldest(&map->layout);
    return 0;
}

static bool dump(const struct ub_map *map, uint32_t position, struct ub_visitor *visitor)
{
    const uint8_t *value = upcoming(map, position);
    if (value)
        visitor->visit(visitor, value, value);
    return value != NULL;
}

const struct ub_map_operations ub_queue_operations = {
    .check = check, .memory = memory, .update = push, .take = take, .dump = dump};
