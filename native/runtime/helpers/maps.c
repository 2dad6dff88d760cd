/* The helpers that use maps. A wrong map or a wrong operation is an error for the program. */
#include "helper.h"
#include "maps/array.h"

#define BIT(type) (1u << (type))
#define WITH_KEYS                                                                                  \
    (BIT(UB_HASH) | BIT(UB_ARRAY) | BIT(UB_PERCPU_HASH) | BIT(UB_PERCPU_ARRAY) |                   \
     BIT(UB_LRU_HASH) | BIT(UB_LRU_PERCPU_HASH) | BIT(UB_LPM_TRIE))
#define WITHOUT_KEYS (BIT(UB_QUEUE) | BIT(UB_STACK))
#define OF_MAPS (BIT(UB_ARRAY_OF_MAPS) | BIT(UB_HASH_OF_MAPS))

/* Finds the map if it has one of these types, and pays for using it. */
static bool use(struct ub_run *run, uint64_t reference, uint32_t types, struct ub_map **map)
{
    if (!ub_find_map(run, reference, types, map))
        return false;
    ub_charge(run, (*map)->work);
    return true;
}

static bool is_read_only(const struct ub_map *map)
{
    return map->definition->flags & UB_MAP_READ_ONLY;
}

/* Pads a copy, which also keeps the key still while the map changes. */
static const uint64_t *read_key(struct ub_run *run, const struct ub_map *map, uint32_t key)
{
    uint32_t size = map->layout.key_size;
    uint64_t *words = (uint64_t *)(run->box + UB_SCRATCH_KEY);
    if (size == 4) {
        words[0] = *ub_word(run->box, key);
    } else if (size == 8) {
        words[0] = *(ub_box_u64 *)ub_at(run->box, key);
    } else {
        words[size / 8] = 0;
        ub_move(run->box, UB_SCRATCH_KEY, key, size);
    }
    return words;
}

UB_HELPER(lookup_elem, reference, key, _3, _4, _5)
{
    struct ub_map *map = NULL;
    if (!use(run, reference, WITH_KEYS | OF_MAPS, &map))
        return 0;
    uint32_t value = map->type->operations->lookup(&map->layout, read_key(run, map, key));
    return value && map->type->holds == UB_HOLDS_MAPS ? *ub_word(run->box, value) : value;
}

static int update(struct ub_run *run, uint64_t reference, uint32_t types, uint32_t key,
                  uint32_t value, uint64_t flags)
{
    struct ub_map *map = NULL;
    if (!use(run, reference, types, &map))
        return -UB_EINVAL;
    if (is_read_only(map))
        return -UB_EACCES;
    const uint64_t *words = read_key(run, map, key);
    ub_charge_bytes(run, map->layout.value_size);
    /* A fault halfway through an update would leak a node, so let it happen first. */
    ub_touch(run->box, value, map->layout.value_size);
    return map->type->operations->update(map, words, ub_at(run->box, value), flags);
}

UB_HELPER(update_elem, reference, key, value, flags, _5)
{
    return update(run, reference, WITH_KEYS, key, value, flags);
}

UB_HELPER(delete_elem, reference, key, _3, _4, _5)
{
    struct ub_map *map = NULL;
    if (!use(run, reference, WITH_KEYS, &map))
        return -UB_EINVAL;
    if (is_read_only(map))
        return -UB_EACCES;
    if (!map->type->operations->remove)
        return -UB_EINVAL;
    return map->type->operations->remove(&map->layout, read_key(run, map, key));
}

UB_HELPER(push_elem, reference, value, flags, _4, _5)
{
    return update(run, reference, WITHOUT_KEYS, 0, value, flags);
}

static int take(struct ub_run *run, uint64_t reference, uint32_t value, bool remove)
{
    struct ub_map *map = NULL;
    if (!use(run, reference, WITHOUT_KEYS, &map))
        return -UB_EINVAL;
    if (remove && is_read_only(map))
        return -UB_EACCES;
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
    struct ub_map *map = NULL;
    uint32_t count = run->extension->bundle.program_count;
    if (!use(run, reference, BIT(UB_PROG_ARRAY), &map))
        return -UB_ENOENT;
    uint32_t slot = ub_array_lookup(&map->layout, &index);
    uint32_t target = slot ? *ub_word(run->box, slot) - 1 : UINT32_MAX;
    if (target >= count || run->tail_calls >= UB_MAX_TAIL_CALLS)
        return -UB_ENOENT;
    const struct ub_program *program = &run->extension->programs[ub_clamp(target, count)];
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
