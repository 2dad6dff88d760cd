/* Arrays: of values, of references to programs or maps, and the perf event array. */
#include "array.h"

#include "map.h"

static const char *check(const struct ub_layout *map)
{
    if (map->key_size != 4)
        return "its keys must have 4 bytes";
    return map->value_size ? NULL : "its values are empty";
}

static uint64_t memory(const struct ub_layout *map)
{
    return (uint64_t)map->max_entries * ub_value_stride(map);
}

static int update(const struct ub_map *map, const uint64_t *key, const void *value, uint64_t flags)
{
    if (flags && map->type->holds != UB_HOLDS_DATA)
        return -UB_EINVAL;
    return ub_array_update(&map->layout, key, value, flags);
}

static bool dump(const struct ub_map *map, uint32_t position, struct ub_visitor *visitor)
{
    uint32_t offset = map->type->operations->lookup(&map->layout, &(uint64_t){position});
    if (offset)
        visitor->visit(visitor, &position, ub_at(map->layout.box, offset));
    return position < map->layout.max_entries;
}

const struct ub_map_operations ub_array_operations = {
    .check = check, .memory = memory, .lookup = ub_array_lookup, .update = update, .dump = dump};

/* A slot that holds 0 is empty. */
static uint32_t lookup_reference(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t offset = ub_array_lookup(map, key);
    return offset && *ub_word(map->box, offset) ? offset : 0;
}

static int remove_reference(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t offset = lookup_reference(map, key);
    if (!offset)
        return ub_array_lookup(map, key) ? -UB_ENOENT : -UB_E2BIG;
    *ub_word(map->box, offset) = 0;
    return 0;
}

const struct ub_map_operations ub_reference_array_operations = {
    .check = check,
    .memory = memory,
    .lookup = lookup_reference,
    .update = update,
    .remove = remove_reference,
    .dump = dump,
};

/* Its samples go straight to the guest's events. */
static uint64_t no_memory(const struct ub_layout *map)
{
    return 0;
}

const struct ub_map_operations ub_perf_operations = {.check = check, .memory = no_memory};
