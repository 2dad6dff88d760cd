#include "map.h"

/* A guest has one CPU, so a per-CPU map has one value for each key.
 * An image may leave rows out. Weak, so that the compiler does not copy any into the code below. */
__attribute__((weak)) const struct ub_map_type ub_map_types[] = {
    {UB_HASH, UB_HOLDS_DATA, "hash", &ub_hash_operations},
    {UB_ARRAY, UB_HOLDS_DATA, "array", &ub_array_operations},
    {UB_PROG_ARRAY, UB_HOLDS_PROGRAMS, "prog_array", &ub_reference_array_operations},
    {UB_PERF_EVENT_ARRAY, UB_HOLDS_DATA, "perf_event_array", &ub_perf_operations},
    {UB_PERCPU_HASH, UB_HOLDS_DATA, "percpu_hash", &ub_hash_operations},
    {UB_PERCPU_ARRAY, UB_HOLDS_DATA, "percpu_array", &ub_array_operations},
    {UB_LRU_HASH, UB_HOLDS_DATA, "lru_hash", &ub_lru_operations},
    {UB_LRU_PERCPU_HASH, UB_HOLDS_DATA, "lru_percpu_hash", &ub_lru_operations},
    {UB_LPM_TRIE, UB_HOLDS_DATA, "lpm_trie", &ub_lpm_operations},
    {UB_ARRAY_OF_MAPS, UB_HOLDS_MAPS, "array_of_maps", &ub_reference_array_operations},
    {UB_HASH_OF_MAPS, UB_HOLDS_MAPS, "hash_of_maps", &ub_hash_operations},
    {UB_QUEUE, UB_HOLDS_DATA, "queue", &ub_queue_operations},
    {UB_STACK, UB_HOLDS_DATA, "stack", &ub_queue_operations},
    {UB_RINGBUF, UB_HOLDS_DATA, "ringbuf", &ub_ringbuf_operations},
    {0},
};

static const char *check_shape(const struct ub_map *map)
{
    const struct ub_layout *layout = &map->layout;
    bool data = map->definition->flags & UB_MAP_DATA;
    if (!layout->max_entries)
        return "its max_entries is 0";
    if (layout->key_size > UB_MAX_KEY)
        return "its keys are longer than the limit of 512 bytes";
    if (layout->value_size > UB_MAX_VALUE && !data)
        return "its values are longer than the limit of 65536 bytes";
    if (data && (map->type->id != UB_ARRAY || layout->max_entries != 1))
        return "a section of globals is an array with one entry";
    if (map->type->holds != UB_HOLDS_DATA && layout->value_size != 4)
        return "its values must have 4 bytes";
    const char *flaw = map->type->operations->check(layout);
    if (!flaw && (layout->max_entries > UB_MAPS_END || layout->value_size > UB_MAPS_END ||
                  map->type->operations->memory(layout) > UB_MAPS_END))
        return "it is larger than the 2 GiB that an extension has for maps";
    return flaw;
}

bool ub_map_init(struct ub_map *map, const struct ub_map_definition *definition,
                 struct ub_text *error)
{
    *map = (struct ub_map){
        .definition = definition,
        .layout = {.key_size = definition->key_size,
                   .value_size = definition->value_size,
                   .max_entries = definition->max_entries},
    };
    for (size_t i = 0; ub_map_types[i].name; i++)
        if (ub_map_types[i].id == definition->type)
            map->type = &ub_map_types[i];
    if (!map->type)
        return ub_fail(error, "map %s has type %u, which this guest does not have",
                       definition->name, definition->type);
    const char *flaw = check_shape(map);
    if (flaw)
        return ub_fail(error, "%s map %s cannot be made: %s", map->type->name, definition->name,
                       flaw);

    /* A trie may try every prefix length. */
    uint32_t tries = map->type->id == UB_LPM_TRIE ? 8 * definition->key_size : 1;
    map->work = tries * ub_key_words(&map->layout);
    map->has_records = map->type->id == UB_RINGBUF;
    return true;
}

struct ub_map ub_map_stand_in(uint8_t *box)
{
    static const struct ub_map_definition definition;
    return (struct ub_map){{box, .max_entries = 1}, &ub_map_types[0], &definition};
}

bool ub_map_is_constant(const struct ub_map *map)
{
    uint32_t both = UB_MAP_DATA | UB_MAP_READ_ONLY;
    return (map->definition->flags & both) == both;
}
