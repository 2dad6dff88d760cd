/* Embeds unpatched uBPF, with no box and no budget. A map's reference is its address. */
#include "packet.h"

#include <stdlib.h>
#include <ubpf.h>

enum { MAX_TAIL_CALLS = 33 };

/* Calls an operation with a key size that the compiler knows, if it is a usual one. */
#define SIZED(size, operation, map, ...)                                                           \
    case size:                                                                                     \
        shape.key_size = size;                                                                     \
        return operation(map, shape, __VA_ARGS__)
#define BY_KEY_SIZE(...)                                                                           \
    struct shape shape = map->shape;                                                               \
    switch (shape.key_size) {                                                                      \
        SIZED(4, __VA_ARGS__);                                                                     \
        SIZED(6, __VA_ARGS__);                                                                     \
        SIZED(8, __VA_ARGS__);                                                                     \
        SIZED(16, __VA_ARGS__);                                                                    \
    default:                                                                                       \
        ANY_SIZE(__VA_ARGS__);                                                                     \
    }
#define ANY_SIZE(operation, map, ...) return operation(map, shape, __VA_ARGS__)

__attribute__((noinline)) static void *search(struct map *map, const void *key)
{
    BY_KEY_SIZE(map_lookup, map, key)
}

/* An array of programs or of maps holds their addresses. */
static void *lookup(struct map *map, const __u32 *key)
{
    __u32 type = map->shape.type;
    if (type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_ARRAY)
        return *key < map->shape.entries ? array_at(map, map->shape, *key) : NULL;
    if (type == BPF_MAP_TYPE_ARRAY_OF_MAPS)
        return *key < map->shape.entries ? ((void **)map->data)[*key] : NULL;
    return search(map, key);
}

static long update(struct map *map, const void *key, const void *value, __u64 flags)
{
    BY_KEY_SIZE(map_update, map, key, value, flags)
}

static long erase(struct map *map, const void *key)
{
    BY_KEY_SIZE(map_delete, map, key)
}

static long push(struct map *map, const void *value)
{
    return map_push(map, map->shape, value);
}

static long pop(struct map *map, void *value)
{
    return map_pop(map, map->shape, value);
}

static void *reserve(struct map *map, __u64 size)
{
    return ring_reserve(map, map->shape.entries, size);
}

static long output(struct map *map, const void *data, __u64 size)
{
    return ring_output(map, map->shape.entries, data, size);
}

/* uBPF ends the program if this returns 0. The loop then runs the next. */
static long tail_call(struct context *context, struct map *map, __u32 index)
{
    if (index >= map->shape.entries || context->tail_calls++ >= MAX_TAIL_CALLS)
        return -1;
    context->next = ((entry **)map->data)[index];
    return context->next ? 0 : -1;
}

void *const peer_helpers[UBPF_MAX_EXT_FUNCS] = {
    [BPF_FUNC_map_lookup_elem] = lookup,
    [BPF_FUNC_map_update_elem] = update,
    [BPF_FUNC_map_delete_elem] = erase,
    [BPF_FUNC_map_push_elem] = push,
    [BPF_FUNC_map_pop_elem] = pop,
    [BPF_FUNC_ringbuf_reserve] = reserve,
    [BPF_FUNC_ringbuf_submit] = ring_submit,
    [BPF_FUNC_ringbuf_output] = output,
    [BPF_FUNC_tail_call] = tail_call,
    [BPF_FUNC_csum_diff] = csum_diff,
    [BPF_FUNC_xdp_adjust_head] = adjust_head,
    [BPF_FUNC_xdp_load_bytes] = load_bytes,
};

/* The interpreter has no entry of its own for a program, so each of a bundle's gets one here. */
static struct ubpf_vm *machines[4][2];

#define INTERPRET(index)                                                                           \
    static __u64 interpret_##index(struct context *context, __u64 size)                            \
    {                                                                                              \
        uint64_t value = 0;                                                                        \
        ubpf_exec(machines[index][0], context, size, &value);                                      \
        return value;                                                                              \
    }
INTERPRET(0)
INTERPRET(1)
INTERPRET(2)
INTERPRET(3)

static entry *const interpreters[] = {interpret_0, interpret_1, interpret_2, interpret_3};

/* Returns NULL if uBPF refuses. The program takes the place of the last with this index. */
entry *peer_load(__u32 index, _Bool jit, const void *code, __u32 size)
{
    if (index >= sizeof(interpreters) / sizeof(*interpreters))
        return NULL;
    struct ubpf_vm **vm = &machines[index][jit];
    if (*vm)
        ubpf_destroy(*vm);
    *vm = ubpf_create();
    for (unsigned id = 0; id < UBPF_MAX_EXT_FUNCS; id++)
        if (peer_helpers[id])
            ubpf_register(*vm, id, "helper", as_external_function_t(peer_helpers[id]));
    ubpf_set_unwind_function_index(*vm, BPF_FUNC_tail_call);
    ubpf_toggle_bounds_check(*vm, false); /* the program is verified */
    char *error = NULL;
    entry *loaded = NULL;
    if (ubpf_load(*vm, code, size, &error) == 0)
        loaded = jit ? (entry *)ubpf_compile(*vm, &error) : interpreters[index];
    free(error);
    return loaded;
}
