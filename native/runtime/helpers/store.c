/* The store that all extensions of a guest share with its console. */
#include "extension.h"
#include "runtime.h"

#include <unibpf/helper_ids.h>

static struct ub_store *use(struct ub_run *run)
{
    ub_charge(run, 2);
    return &run->extension->runtime->store;
}

UB_HELPER(store_get, first, second, _3, _4, _5)
{
    return ub_store_get(use(run), (uint64_t[]){first, second}, UINT64_MAX);
}

UB_HELPER(store_put, first, second, value, _4, _5)
{
    return ub_store_put(use(run), (uint64_t[]){first, second}, value);
}

UB_HELPER(store_delete, first, second, _3, _4, _5)
{
    return ub_store_delete(use(run), (uint64_t[]){first, second});
}

const struct ub_helper ub_store_helpers[] = {
    {UNIBPF_FUNC_map_get, "bpf_map_get", store_get, {UB_ARG_ANYTHING, UB_ARG_ANYTHING}},
    {UNIBPF_FUNC_map_put, "bpf_map_put", store_put,
     .arguments = {UB_ARG_ANYTHING, UB_ARG_ANYTHING, UB_ARG_ANYTHING}, .fills_store = true},
    {UNIBPF_FUNC_map_del, "bpf_map_del", store_delete, {UB_ARG_ANYTHING, UB_ARG_ANYTHING}},
    {0},
};
