#include "extension.h"

#include "hooks.h"
#include "maps/ringbuf.h"
#include "probes/probes.h"
#include "runtime.h"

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

static bool fill_map(struct ub_extension *extension, struct ub_map *map, struct ub_span entries)
{
    const struct ub_layout *layout = &map->layout;
    size_t size = (size_t)layout->key_size + layout->value_size;
    if (entries.size && (!size || entries.size % size))
        return false;
    for (const uint8_t *key = entries.start; key < entries.start + entries.size; key += size)
        if (ub_extension_store(extension, map, key, key + layout->key_size, UB_ANY))
            return false;
    return !ub_map_is_constant(map) || ub_area_seal(extension->box, layout->offset);
}

static bool make_map(struct ub_extension *extension, uint32_t index, struct ub_text *error)
{
    struct ub_map *map = &extension->maps[index];
    const char *name = map->definition->name;
    uint64_t size = map->type->operations->memory(&map->layout);
    extension->map_memory += ub_round_up(size, UNIBPF_PAGE);
    if (map->layout.offset)
        return true;
    map->layout.box = extension->run.box;
    map->layout.seed = unibpf_port_random();
    map->layout.offset = ub_area_take(extension->box, size, "map", name, error);
    return map->layout.offset &&
           (fill_map(extension, map, extension->bundle.maps[index].entries) ||
            ub_fail(error, "map %s cannot hold the entries that it starts with", name));
}

static bool make_table(struct ub_extension *extension, struct ub_text *error)
{
    struct ub_run *run = &extension->run;
    run->table = ub_area_take(extension->box, UB_MAX_MAPS * sizeof(struct ub_table_entry), "the",
                              "table of maps", error);
    if (!run->table)
        return false;
    struct ub_table_entry *table = (struct ub_table_entry *)(run->box + run->table);
    for (uint32_t i = 0; i < extension->bundle.map_count; i++) {
        const struct ub_layout *layout = &extension->maps[i].layout;
        table[i] = (struct ub_table_entry){.offset = layout->offset, .seed = layout->seed};
    }
    return ub_area_seal(extension->box, run->table) || ub_fail(error, "the guest is out of memory");
}

static bool load_programs(struct ub_extension *extension, struct ub_text *error)
{
    for (uint32_t i = 0; i < extension->bundle.program_count; i++) {
        extension->programs[i].run = &extension->run;
        extension->programs[i].length = extension->bundle.programs[i].code.size / 8;
        ub_yield();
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

struct ub_extension *ub_extension_open(struct unibpf *runtime, struct ub_span bundle,
                                       const struct ub_engine *engine, struct ub_text *error)
{
    struct ub_extension *extension = ub_allocate(sizeof(*extension));
    bool good = false;
    if (extension) {
        extension->run.extension = extension;
        extension->runtime = runtime;
        extension->engine = engine;
        good = ub_admit(extension, bundle, error);
    } else {
        ub_print(error, "the guest is out of memory");
    }
    for (uint32_t i = 0; good && i < extension->bundle.map_count; i++)
        good = ub_map_init(&extension->maps[i], extension->bundle.maps[i].definition, error);
    if (good)
        return extension;
    ub_free(extension);
    ub_free((void *)bundle.start);
    return NULL;
}

bool ub_extension_build(struct ub_extension *extension, struct ub_text *error)
{
    ub_yield();
    /* A box keeps its isolation for life, so no replace can drop it. */
    if (extension->box->exposed && !ub_admit_isolation(extension, error))
        return false;
    if (extension->run.isolation.used && !extension->box->exposed)
        return ub_fail(error, "a replace cannot add hardware isolation: load the program anew");
    extension->run.box = extension->box->base;
    extension->run.full_budget = ub_claims(extension, UB_WITHOUT_BUDGET)
                                     ? INT64_MAX / 2
                                     : extension->runtime->settings.budget;
    if (!extension->bundle.map_count)
        extension->maps[0] = ub_map_stand_in(extension->run.box);
    for (uint32_t i = 0; i < extension->bundle.map_count; i++, ub_yield())
        if (!make_map(extension, i, error))
            return false;
    if (!make_table(extension, error) || !load_programs(extension, error) ||
        !open_store(extension, error))
        return false;
    extension->id = extension->serial = ++extension->runtime->last_id;
    return true;
}

void ub_extension_destroy(struct ub_extension *extension)
{
    for (uint32_t i = 0; i < extension->bundle.program_count; i++, ub_yield())
        extension->engine->unload(&extension->programs[i]);
    for (uint32_t i = 0; i < extension->bundle.map_count; i++, ub_yield())
        ub_area_leave(extension->box, extension->maps[i].layout.offset);
    ub_area_leave(extension->box, extension->run.table);
    ub_box_leave(extension->box);
    ub_yield();
    ub_free((void *)extension->bundle.header);
    ub_free(extension);
}

struct ub_extension *ub_extension_load(struct unibpf *runtime, struct ub_span bundle,
                                       const struct ub_engine *engine, struct ub_box *box,
                                       struct ub_text *error)
{
    struct ub_extension *extension = ub_extension_open(runtime, bundle, engine, error);
    if (!extension)
        return NULL;
    enum { AREAS = 2 * (UB_MAX_MAPS + 1) }; /* with room for a replace */
    if (ub_claims(extension, UB_HARDWARE_ISOLATION))
        extension->box = ub_box_create_exposed(AREAS);
    else if (box && ub_claims(extension, UB_VERIFIED))
        (extension->box = box)->users++;
    else
        extension->box = ub_box_create(AREAS);

    if (runtime->extension_count == UB_MAX_EXTENSIONS)
        ub_print(error, "the guest already has its limit of %u extensions", UB_MAX_EXTENSIONS);
    else if (!extension->box)
        ub_print(error, "the guest is out of memory");
    else if (ub_extension_build(extension, error))
        return runtime->extensions[runtime->extension_count++] = extension;
    ub_extension_destroy(extension);
    return NULL;
}

void ub_extension_unload(struct ub_extension *extension, bool discard)
{
    struct unibpf *runtime = extension->runtime;
    uint32_t kept = 0;
    if (runtime->replace.old == extension)
        ub_replace_cancel(runtime);
    for (uint32_t i = 0; i < runtime->extension_count; i++)
        if (runtime->extensions[i] != extension)
            runtime->extensions[kept++] = runtime->extensions[i];
    runtime->extension_count = kept;
    ub_probes_detach(extension, (struct ub_span){0});
    ub_hooks_hand_over(extension, NULL);
    if (!discard)
        ub_extension_drain(extension, true);
    ub_extension_destroy(extension);
}

bool ub_extension_emit(struct ub_extension *extension, enum ub_event_kind kind,
                       const struct ub_map *map, struct ub_span data, struct ub_span more)
{
    struct ub_event event = {.kind = kind, .extension = extension->id};
    if (map)
        memcpy(event.map, map->definition->name, UB_NAME_SIZE);
    bool added = ub_events_add(&extension->runtime->events, event, data, more);
    extension->history.dropped += !added;
    return added;
}

/* A program can forge its own count, but must not wrap a sum around. */
static void add_drops(uint64_t *count, uint64_t more)
{
    const uint64_t most = (uint64_t)1 << 62;
    *count = ub_min(*count + ub_min(more, most), most);
}

void ub_extension_count_drops(struct ub_extension *extension)
{
    for (uint32_t i = 0; i < extension->bundle.map_count; i++) {
        uint64_t dropped = ub_ringbuf_take_drops(&extension->maps[i]);
        add_drops(&extension->history.dropped, dropped);
        add_drops(&extension->history.unreported, dropped);
    }
}

bool ub_extension_drain(struct ub_extension *extension, bool last)
{
    ub_extension_count_drops(extension);
    add_drops(&extension->runtime->events.dropped, extension->history.unreported);
    extension->history.unreported = 0;
    for (uint32_t i = 0; i < extension->bundle.map_count; i++) {
        struct ub_span record;
        while (ub_ringbuf_peek(&extension->maps[i], &record)) {
            if (!last && !ub_events_fit(&extension->runtime->events, record.size))
                return true;
            ub_extension_emit(extension, UB_EVENT_RINGBUF, &extension->maps[i], record,
                              (struct ub_span){0});
            ub_ringbuf_consume(&extension->maps[i], record);
        }
    }
    return false;
}
