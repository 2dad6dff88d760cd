#include "store.h"

bool ub_store_open(struct ub_store *store, uint32_t entries, struct ub_text *error)
{
    struct ub_layout *layout = &store->map.layout;
    if (layout->box)
        return true;
    store->definition = (struct ub_map_definition){UB_HASH, 16, 8, entries, .name = "store"};
    if (!ub_map_init(&store->map, &store->definition, error))
        return false;
    layout->seed = unibpf_port_random();
    layout->box = ub_allocate(ub_hash_operations.memory(layout));
    return layout->box || ub_fail(error, "the guest is out of memory");
}

void ub_store_close(struct ub_store *store)
{
    ub_free(store->map.layout.box);
    store->map.layout.box = NULL;
}

uint64_t ub_store_get(const struct ub_store *store, const uint64_t keys[2], uint64_t missing)
{
    const struct ub_layout *layout = &store->map.layout;
    uint32_t value = layout->box ? ub_hash_operations.lookup(layout, keys) : 0;
    return value ? *(const ub_box_u64 *)(layout->box + value) : missing;
}

int ub_store_put(struct ub_store *store, const uint64_t keys[2], uint64_t value)
{
    if (!store->map.layout.box)
        return -UB_E2BIG;
    return ub_hash_operations.update(&store->map, keys, &value, UB_ANY);
}

int ub_store_delete(struct ub_store *store, const uint64_t keys[2])
{
    const struct ub_layout *layout = &store->map.layout;
    return layout->box ? ub_hash_operations.remove(layout, keys) : -UB_ENOENT;
}
