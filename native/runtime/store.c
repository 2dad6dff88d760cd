#include "store.h"

bool ub_store_open(struct ub_store *store, uint32_t entries, struct ub_text *error)
{
    struct ub_layout *layout = &store->map.layout;
    if (store->box)
        return true;
    store->definition = (struct ub_map_definition){UB_HASH, 16, 8, entries, .name = "store"};
    if (!ub_map_init(&store->map, &store->definition, error))
        return false;
    struct ub_box *box = ub_box_create(1);
    if (!box)
        return ub_fail(error, "the guest is out of memory");
    layout->box = box->base;
    layout->seed = unibpf_port_random();
    layout->offset = ub_area_take(box, ub_hash_operations.memory(layout), "the", "store", error);
    if (layout->offset)
        store->box = box;
    else
        ub_box_leave(box);
    return store->box != NULL;
}

void ub_store_close(struct ub_store *store)
{
    ub_box_leave(store->box);
    store->box = NULL;
}

/* Brings the keys into the store's box, which a mispredicted path must not take to exist. */
static const uint64_t *enter(const struct ub_store *store, const uint64_t keys[2])
{
    ub_fence();
    return memcpy(ub_at(store->box->base, UB_SCRATCH_KEY), keys, 2 * sizeof(keys[0]));
}

uint64_t ub_store_get(const struct ub_store *store, const uint64_t keys[2], uint64_t missing)
{
    const struct ub_layout *layout = &store->map.layout;
    if (!store->box)
        return missing;
    uint32_t value = ub_hash_operations.lookup(layout, enter(store, keys));
    return value ? *(const ub_box_u64 *)ub_at(layout->box, value) : missing;
}

int ub_store_put(struct ub_store *store, const uint64_t keys[2], uint64_t value)
{
    if (!store->box)
        return -UB_E2BIG;
    keys = enter(store, keys);
    void *copy = memcpy(ub_at(store->box->base, UB_SCRATCH_VALUE), &value, sizeof(value));
    return ub_hash_operations.update(&store->map, keys, copy, UB_ANY);
}

int ub_store_delete(struct ub_store *store, const uint64_t keys[2])
{
    if (!store->box)
        return -UB_ENOENT;
    return ub_hash_operations.remove(&store->map.layout, enter(store, keys));
}
