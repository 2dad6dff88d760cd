/* Runs an XDP program on unpatched uBPF's JIT, with no box and no budget.
 *
 * xdp_md holds 32-bit pointers, so everything lies in low memory. The runtime's map code then
 * works on plain addresses, as in a box whose base is 0. */
#define _GNU_SOURCE
#include "maps/map.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <ubpf.h>

struct peer {
    ubpf_jit_fn function;
    uint32_t context[6];
    uint8_t packet[65536];
};

static void *low_memory(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
}

static uint64_t lookup(const struct ub_map *map, const void *key)
{
    struct ub_key buffer;
    return map->type->operations->lookup(&map->layout, ub_key_read(&buffer, map, key));
}

static int64_t update(const struct ub_map *map, const void *key, const void *value, uint64_t flags)
{
    struct ub_key buffer;
    return map->type->operations->update(map, ub_key_read(&buffer, map, key), value, flags);
}

struct ub_map *peer_map(uint32_t type, uint32_t key_size, uint32_t value_size, uint32_t entries)
{
    struct ub_map_definition *definition = malloc(sizeof(*definition));
    struct ub_map *map = malloc(sizeof(*map));
    *definition = (struct ub_map_definition){type, key_size, value_size, entries};
    if (!ub_map_init(map, definition, &(struct ub_text){0}))
        abort();
    map->layout.offset = (uintptr_t)low_memory(map->type->operations->memory(&map->layout));
    arc4random_buf(&map->layout.seed, sizeof(map->layout.seed));
    return map;
}

struct peer *peer_load(const void *code, uint32_t size)
{
    struct peer *peer = low_memory(sizeof(*peer));
    struct ubpf_vm *vm = ubpf_create();
    char *error = NULL;
    ubpf_register(vm, 1, "lookup", as_external_function_t(lookup));
    ubpf_register(vm, 2, "update", as_external_function_t(update));
    if (ubpf_load(vm, code, size, &error) != 0 || !(peer->function = ubpf_compile(vm, &error)))
        abort();
    return peer;
}

/* Returns the nanoseconds of one run. The packet afterwards replaces `data`. */
double peer_run(struct peer *peer, uint8_t *data, uint32_t size, uint32_t repeat, uint32_t *value)
{
    struct timespec start;
    struct timespec end;
    uint64_t result = 0;
    ubpf_jit_fn function = peer->function;
    memcpy(peer->packet, data, size);
    peer->context[0] = (uintptr_t)peer->packet;
    peer->context[1] = peer->context[0] + size;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (uint32_t i = 0; i < repeat; i++)
        result = function(peer->context, sizeof(peer->context));
    clock_gettime(CLOCK_MONOTONIC, &end);
    memcpy(data, peer->packet, size);
    *value = result;
    return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / repeat;
}
