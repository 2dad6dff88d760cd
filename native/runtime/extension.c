#include "extension.h"

#include "hooks.h"
#include "maps/ringbuf.h"
#include "probes/probes.h"
#include "runtime.h"

enum { STACK_SIZE = UB_MAX_FRAMES * UB_FRAME_SIZE };

static bool same_shape(const struct ub_map *a, const struct ub_map *b)
{
    uint32_t flags = (a->definition->flags ^ b->definition->flags) & UB_MAP_READ_ONLY;
    return a->type == b->type && a->layout.key_size == b->layout.key_size &&
           a->layout.value_size == b->layout.value_size && !flags;
}

/* Programs were verified on the promise that a map of maps holds only maps of one shape. */
static bool may_hold(struct ub_extension *extension, const struct ub_map *map, uint32_t reference)
{
    if (map->type->holds == UB_HOLDS_PROGRAMS)
        return reference - 1 < extension->bundle.program_count;
    const struct ub_map *inner = ub_extension_map(extension, reference);
    const struct ub_map *shape = ub_extension_map(extension, map->definition->inner + 1);
    return inner && shape && same_shape(inner, shape) && inner->type->holds == UB_HOLDS_DATA;
}

int ub_extension_store(struct ub_extension *extension, struct ub_map *map, const uint8_t *key,
                       const uint8_t *value, uint64_t flags)
{
    struct ub_key buffer;
    if (!map->type->operations->update ||
        (map->type->holds != UB_HOLDS_DATA && !may_hold(extension, map, *(ub_box_u32 *)value)))
        return -UB_EINVAL;
    return map->type->operations->update(map, ub_key_read(&buffer, map, key), value, flags);
}

static bool place_maps(struct ub_extension *extension, struct ub_text *error)
{
    uint8_t *box = extension->run.box;
    struct ub_table_entry *table = (struct ub_table_entry *)(box + UB_TABLE);
    uint64_t offset = UB_FIRST_MAP;
    for (uint32_t i = 0; i < extension->bundle.map_count; i++) {
        struct ub_map *map = &extension->maps[i];
        if (!ub_map_init(map, extension->bundle.maps[i].definition, error))
            return false;
        uint64_t size = ub_round_up(map->type->operations->memory(&map->layout), UNIBPF_PAGE);
        if (offset + size > UB_MAPS_END)
            return ub_fail(error, "the maps need more than the 2 GiB that an extension has");
        if (!ub_box_commit(box, offset, size))
            return ub_fail(error, "the guest is out of memory: map %s needs %lu KiB",
                           map->definition->name, size >> 10);
        table[i] = (struct ub_table_entry){.offset = offset, .seed = unibpf_port_random()};
        map->layout.box = box;
        map->layout.offset = table[i].offset;
        map->layout.seed = table[i].seed;
        extension->map_memory += size;
        offset += size + UNIBPF_PAGE;
    }
    return ub_box_seal(box, UB_TABLE, UB_MAX_MAPS * sizeof(*table)) ||
           ub_fail(error, "the guest is out of memory");
}

static bool fill_map(struct ub_extension *extension, struct ub_map *map, struct ub_span entries)
{
    const struct ub_layout *layout = &map->layout;
    size_t size = (size_t)layout->key_size + layout->value_size;
    if (entries.size && (!size || entries.size % size))
        return false;
    for (const uint8_t *key = entries.start; key < entries.start + entries.size; key += size)
        if (ub_extension_store(extension, map, key, key + layout->key_size, UB_ANY))
            return false;
    return !ub_map_is_constant(map) || ub_box_seal(layout->box, layout->offset, layout->value_size);
}

static bool make_box(struct ub_extension *extension, struct ub_text *error)
{
    uint8_t *box = extension->run.box = ub_box_create();
    if (!box || !ub_box_commit(box, UB_TABLE, UB_MAX_MAPS * sizeof(struct ub_table_entry)) ||
        !ub_box_commit(box, UB_STACK_TOP - STACK_SIZE, STACK_SIZE) ||
        !ub_box_commit(box, UB_CONTEXT, extension->type->context_size) ||
        !ub_box_commit(box, UB_PACKET, UB_PACKET_AREA))
        return ub_fail(error, "the guest is out of memory");
    if (!place_maps(extension, error))
        return false;
    for (uint32_t i = 0; i < extension->bundle.map_count; i++)
        if (!fill_map(extension, &extension->maps[i], extension->bundle.maps[i].entries))
            return ub_fail(error, "map %s cannot hold the entries that it starts with",
                           extension->maps[i].definition->name);
    return true;
}

static bool load_programs(struct ub_extension *extension, struct ub_text *error)
{
    for (uint32_t i = 0; i < extension->bundle.program_count; i++) {
        extension->programs[i].run = &extension->run;
        extension->programs[i].length = extension->bundle.programs[i].code.size / 8;
        if (!extension->engine->load(extension, i, error))
            return false;
    }
    return true;
}

static bool open_store(struct ub_extension *extension, struct ub_text *error)
{
    for (uint32_t i = 0; i < extension->bundle.helper_count; i++)
        if (extension->helpers[i]->fills_store)
            return ub_store_open(&extension->runtime->store, UB_STORE_ENTRIES, error);
    return true;
}

static void destroy(struct ub_extension *extension)
{
    for (uint32_t i = 0; i < extension->bundle.program_count; i++)
        extension->engine->unload(&extension->programs[i]);
    ub_box_destroy(extension->run.box);
    ub_free(extension);
}

struct ub_extension *ub_extension_load(struct unibpf *runtime, struct ub_span bundle,
                                       const struct ub_engine *engine, struct ub_text *error)
{
    struct ub_extension *extension = NULL;
    if (runtime->extension_count == UB_MAX_EXTENSIONS) {
        ub_print(error, "the guest already has its limit of %u extensions", UB_MAX_EXTENSIONS);
    } else if (!(extension = ub_allocate(sizeof(*extension)))) { // NOLINT(*-assignment-in-if*)
        ub_print(error, "the guest is out of memory");
    } else {
        extension->run.extension = extension;
        extension->runtime = runtime;
        extension->engine = engine;
        if (ub_admit(extension, bundle, error) && make_box(extension, error) &&
            load_programs(extension, error) && open_store(extension, error)) {
            extension->id = ++runtime->last_id;
            return runtime->extensions[runtime->extension_count++] = extension;
        }
        destroy(extension);
    }
    ub_free((void *)bundle.start);
    return NULL;
}

void ub_extension_unload(struct ub_extension *extension)
{
    struct unibpf *runtime = extension->runtime;
    void *bundle = (void *)extension->bundle.header;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < runtime->extension_count; i++)
        if (runtime->extensions[i] != extension)
            runtime->extensions[kept++] = runtime->extensions[i];
    runtime->extension_count = kept;
    ub_probes_detach(extension, (struct ub_span){0});
    ub_hooks_detach(extension);
    ub_extension_drain(extension, true);
    destroy(extension);
    ub_free(bundle);
}

bool ub_extension_emit(struct ub_extension *extension, enum ub_event_kind kind, uint32_t map,
                       struct ub_span data, struct ub_span more)
{
    struct ub_event event = {.kind = kind, .extension = extension->id, .map = map};
    bool added = ub_events_add(&extension->runtime->events, event, data, more);
    extension->dropped += !added;
    return added;
}

bool ub_extension_drain(struct ub_extension *extension, bool last)
{
    for (uint32_t i = 0; i < extension->bundle.map_count; i++) {
        struct ub_span record;
        while (ub_ringbuf_peek(&extension->maps[i], &record)) {
            if (!last && !ub_events_fit(&extension->runtime->events, record.size))
                return true;
            ub_extension_emit(extension, UB_EVENT_RINGBUF, i, record, (struct ub_span){0});
            ub_ringbuf_consume(&extension->maps[i], record);
        }
    }
    return false;
}
