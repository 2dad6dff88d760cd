/* Commands for the guest's two stores: the one that programs share, and the image's symbols. */
#include "runtime.h"

static bool take_keys(struct ub_request *request, uint64_t keys[2])
{
    return ub_take_number(request, UINT64_MAX, &keys[0]) &&
           ub_take_number(request, UINT64_MAX, &keys[1]);
}

static bool get(struct ub_request *request)
{
    uint64_t keys[2];
    if (!take_keys(request, keys))
        return false;
    uint64_t value = ub_store_get(&request->runtime->store, keys, UINT64_MAX);
    ub_print(&request->reply, "value: %lu\n", value);
    return true;
}

static bool put(struct ub_request *request)
{
    struct ub_store *store = &request->runtime->store;
    uint64_t keys[2];
    uint64_t value = 0;
    return take_keys(request, keys) && ub_take_number(request, UINT64_MAX, &value) &&
           ub_store_open(store, UB_STORE_ENTRIES, &request->reply) &&
           (!ub_store_put(store, keys, value) ||
            ub_fail(&request->reply, "the store is full, at %u entries", UB_STORE_ENTRIES));
}

static bool image_info(struct ub_request *request)
{
    struct unibpf_image image = unibpf_port_image();
    if (image.build_id_size)
        ub_write_hex(&request->reply, image.build_id, image.build_id_size);
    ub_print(&request->reply, " %u\n", request->runtime->symbol_count);
    return true;
}

/* They come in pieces, in order. The first piece replaces all that were there. */
static bool load_symbols(struct ub_request *request)
{
    struct unibpf *runtime = request->runtime;
    uint64_t total = 0;
    uint64_t first = 0;
    uint64_t record[3];
    struct ub_span records;
    if (!ub_take_number(request, UB_MAX_SYMBOLS, &total) ||
        !ub_take_number(request, total, &first) || !ub_take_bytes(request, &records))
        return false;
    if (!first) {
        ub_store_close(&runtime->symbols);
        runtime->symbol_count = 0;
    }
    if (first != runtime->symbol_count || records.size % sizeof(record))
        return ub_misused(request);
    if (!ub_store_open(&runtime->symbols, total, &request->reply))
        return false;
    for (size_t at = 0; at < records.size; at += sizeof(record), runtime->symbol_count++) {
        memcpy(record, records.start + at, sizeof(record));
        if (ub_store_put(&runtime->symbols, record, record[2]))
            return ub_misused(request);
    }
    return true;
}

const struct ub_command ub_store_commands[] = {
    {"bpf_map_get", "K1 K2", get},
    {"bpf_map_put", "K1 K2 V", put},
    {"image-info", "", image_info},
    {"symbols-load", "TOTAL FIRST RECORDS", load_symbols},
    {0},
};
