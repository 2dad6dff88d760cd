/* The helpers that use maps. A wrong map or a wrong operation is an error for the program. */
#include "extension.h"

#define BIT(type) (1u << (type))
#define WITH_KEYS                                                                                  \
    (BIT(UB_HASH) | BIT(UB_ARRAY) | BIT(UB_PERCPU_HASH) | BIT(UB_PERCPU_ARRAY) |                   \
     BIT(UB_LRU_HASH) | BIT(UB_LRU_PERCPU_HASH) | BIT(UB_LPM_TRIE))
#define WITHOUT_KEYS (BIT(UB_QUEUE) | BIT(UB_STACK))
#define OF_MAPS (BIT(UB_ARRAY_OF_MAPS) | BIT(UB_HASH_OF_MAPS))

/* Returns the map if it has one of these types, and pays for using it. */
static struct ub_map *use(struct ub_run *run, uint64_t reference, uint32_t types)
{
    struct ub_map *map = ub_extension_map(run->extension, reference);
    if (!map || !(types & BIT(map->type->id)))
        return NULL;
    ub_charge(run, map->work);
    return map;
}

static int check_writable(const struct ub_map *map)
{
    if (!map)
        return -UB_EINVAL;
    return map->definition->flags & UB_MAP_READ_ONLY ? -UB_EACCES : 0;
}

UB_HELPER(lookup_elem, reference, key, _3, _4, _5)
{
    const struct ub_map *map = use(run, reference, WITH_KEYS | OF_MAPS);
    if (!map)
        return 0;
    struct ub_key buffer;
    ub_key_read(&buffer, map, ub_at(run->box, key));
    uint32_t value = map->type->operations->lookup(&map->layout, buffer.words);
    return value && map->type->holds == UB_HOLDS_MAPS ? *ub_word(run->box, value) : value;
}

static int update(struct ub_run *run, const struct ub_map *map, uint32_t key, uint32_t value,
                  uint64_t flags)
{
    int error = check_writable(map);
    if (error)
        return error;
    struct ub_key buffer;
    ub_key_read(&buffer, map, ub_at(run->box, key));
    ub_charge_bytes(run, map->layout.value_size);
    /* A fault halfway through an update would leak a node, so let it happen first. */
    ub_touch(run->box, value, map->layout.value_size);
    return map->type->operations->update(map, buffer.words, ub_at(run->box, value), flags);
}

UB_HELPER(update_elem, reference, key, value, flags, _5)
{
    return update(run, use(run, reference, WITH_KEYS), key, value, flags);
}

UB_HELPER(delete_elem, reference, key, _3, _4, _5)
{
    const struct ub_map *map = use(run, reference, WITH_KEYS);
    int error = check_writable(map);
    if (error || !map->type->operations->remove)
        return error ? error : -UB_EINVAL;
    struct ub_key buffer;
    ub_key_read(&buffer, map, ub_at(run->box, key));
    return map->type->operations->remove(&map->layout, buffer.words);
}

UB_HELPER(push_elem, reference, value, flags, _4, _5)
{
    return update(run, use(run, reference, WITHOUT_KEYS), 0, value, flags);
}

static int take(struct ub_run *run, uint64_t reference, uint32_t value, bool remove)
{
    const struct ub_map *map = use(run, reference, WITHOUT_KEYS);
    int error = remove || !map ? check_writable(map) : 0;
    if (error)
        return error;
    ub_charge_bytes(run, map->layout.value_size);
    return map->type->operations->take(map, ub_at(run->box, value), remove);
}

UB_HELPER(pop_elem, reference, value, _3, _4, _5)
{
    return take(run, reference, value, true);
}

UB_HELPER(peek_elem, reference, value, _3, _4, _5)
{
    return take(run, reference, value, false);
}

/* On success the engine ends the program, and the trampoline in run.c starts the next. */
UB_HELPER(tail_call, context, reference, index, _4, _5)
{
    const struct ub_map *map = use(run, reference, BIT(UB_PROG_ARRAY));
    uint32_t slot = map ? map->type->operations->lookup(&map->layout, &index) : 0;
    uint32_t target = slot ? *ub_word(run->box, slot) - 1 : UINT32_MAX;
    if (target >= run->extension->bundle.program_count || run->tail_calls >= UB_MAX_TAIL_CALLS)
        return -UB_ENOENT;
    const struct ub_program *program = &run->extension->programs[target % UB_MAX_PROGRAMS];
    ub_charge(run, program->length);
    run->tail_calls++;
    run->next = program;
    return 0;
}

const struct ub_helper ub_map_helpers[] = {
    {1,
     "bpf_map_lookup_elem",
     lookup_elem,
     {UB_ARG_MAP, UB_ARG_KEY},
     UB_RETURN_VALUE_OR_NULL,
     .map_types = WITH_KEYS | OF_MAPS},
    {2,
     "bpf_map_update_elem",
     update_elem,
     {UB_ARG_MAP, UB_ARG_KEY, UB_ARG_VALUE, UB_ARG_ANYTHING},
     .map_types = WITH_KEYS},
    {3, "bpf_map_delete_elem", delete_elem, {UB_ARG_MAP, UB_ARG_KEY}, .map_types = WITH_KEYS},
    {12,
     "bpf_tail_call",
     tail_call,
     {UB_ARG_CONTEXT, UB_ARG_PROGRAM_MAP, UB_ARG_ANYTHING},
     .returns = UB_RETURN_INTEGER_OR_NEVER},
    {87,
     "bpf_map_push_elem",
     push_elem,
     {UB_ARG_MAP, UB_ARG_VALUE, UB_ARG_ANYTHING},
     .map_types = WITHOUT_KEYS},
    {88,
     "bpf_map_pop_elem",
     pop_elem,
     {UB_ARG_MAP, UB_ARG_UNSUPPORTED},
     .map_types = WITHOUT_KEYS,
     .trait = "fills-value"},
    {89,
     "bpf_map_peek_elem",
     peek_elem,
     {UB_ARG_MAP, UB_ARG_UNSUPPORTED},
     .map_types = WITHOUT_KEYS,
     .trait = "fills-value"},
    {0},
};
