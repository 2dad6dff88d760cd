#include "queue.h"

#include "map.h"

static const char *check(const struct ub_layout *map)
{
    return !map->key_size && map->value_size ? NULL : "it must have values and no keys";
}

static uint64_t memory(const struct ub_layout *map)
{
    return sizeof(struct ub_queue_header) + (uint64_t)map->max_entries * map->value_size;
}

static int push(const struct ub_map *map, const uint64_t *key, const void *value, uint64_t flags)
{
    return ub_queue_push(&map->layout, value, flags);
}

static int take(const struct ub_map *map, void *value, bool remove)
{
    return ub_queue_take(&map->layout, map->type->id, value, remove);
}

static bool dump(const struct ub_map *map, uint32_t position, struct ub_visitor *visitor)
{
    const uint8_t *value = ub_queue_upcoming(&map->layout, map->type->id, position);
    if (value)
        visitor->visit(visitor, value, value);
    return value != NULL;
}

const struct ub_map_operations ub_queue_operations = {
    .check = check, .memory = memory, .update = push, .take = take, .dump = dump};
