#include "carry.h"

#include "runtime.h"

enum fate { FRESH, SHARED, COPIED, CHANGED, SHRUNK };

#define EACH_PART(part, extension)                                                                 \
    for (const struct ub_part *part = (extension)->bundle.parts;                                   \
         part < (extension)->bundle.parts + (extension)->bundle.part_count; part++)

const struct ub_part *ub_part_with_id(const struct ub_bundle *bundle, uint64_t id)
{
    for (uint32_t low = 0, high = bundle->part_count; low < high;) {
        const struct ub_part *middle = &bundle->parts[(low + high) / 2];
        if (middle->id == id)
            return middle;
        *(middle->id < id ? &low : &high) = (low + high) / 2 + (middle->id < id);
    }
    return NULL;
}

static const struct ub_part *namesake(const struct ub_extension *old, const struct ub_part *part)
{
    return ub_part_with_id(&old->bundle, part->id);
}

static enum fate fate_of(const struct ub_extension *old, const struct ub_extension *new,
                         const struct ub_part *part)
{
    const struct ub_part *before = namesake(old, part);
    const bool *renewed = new->runtime->replace.renewed;
    if (!before || (renewed && renewed[part - new->bundle.parts]))
        return FRESH;
    const struct ub_map *from = &old->maps[before->map];
    const struct ub_map *to = &new->maps[part->map];
    bool alike = before->layout == part->layout && before->size == part->size &&
                 !ub_map_is_constant(from) && !ub_map_is_constant(to);
    if (part->is_global)
        return alike ? COPIED : CHANGED;
    alike &= from->type == to->type && from->layout.key_size == to->layout.key_size &&
             from->layout.value_size == to->layout.value_size;
    if (alike && from->layout.max_entries == to->layout.max_entries &&
        to->type->holds == UB_HOLDS_DATA)
        return SHARED;
    /* A section's globals are judged one by one, and the host gets what waits in a ring buffer. */
    if (to->definition->flags & UB_MAP_DATA || !from->type->operations->dump)
        return FRESH;
    if (!alike)
        return CHANGED;
    return from->layout.max_entries > to->layout.max_entries ? SHRUNK : COPIED;
}

bool ub_carry_keeps(const struct ub_extension *old, const struct ub_extension *new,
                    const struct ub_part *part)
{
    enum fate fate = fate_of(old, new, part);
    return fate == SHARED || fate == COPIED;
}

bool ub_carry_prepare(const struct ub_extension *old, struct ub_extension *new, bool migrate,
                      struct ub_text *error)
{
    EACH_PART(part, new)
    {
        enum fate fate = fate_of(old, new, part);
        if ((fate == CHANGED || fate == SHRUNK) && !migrate)
            return ub_fail(error, "%s %s has %s: migrate it, or give it a new name",
                           part->is_global ? "global" : "map", part->name,
                           fate == SHRUNK ? "fewer entries than before" : "changed its layout");
        if (fate == SHARED && !new->maps[part->map].layout.offset) {
            new->maps[part->map].layout = old->maps[namesake(old, part)->map].layout;
            ub_area_share(new->box, new->maps[part->map].layout.offset);
        }
    }
    return true;
}

struct copy {
    struct ub_visitor visitor;
    struct ub_extension *old, *new;
    struct ub_map *from, *to;
    bool failed;
};

static const char *name_of(const struct ub_bundle *bundle, enum ub_holds holds, uint32_t reference)
{
    if (holds == UB_HOLDS_PROGRAMS)
        return reference - 1 < bundle->program_count ? bundle->programs[reference - 1].name : NULL;
    return reference - 1 < bundle->map_count ? bundle->maps[reference - 1].definition->name : NULL;
}

/* A program or a map is found again by its name, for a slot that the new bundle leaves empty. */
static void copy_reference(struct ub_visitor *self, const void *key, const void *value)
{
    struct copy *copy = (struct copy *)self;
    enum ub_holds holds = copy->to->type->holds;
    const char *name = name_of(&copy->old->bundle, holds, *(const ub_box_u32 *)value);
    struct ub_key buffer;
    if (!name ||
        copy->to->type->operations->lookup(&copy->to->layout, ub_key_read(&buffer, copy->to, key)))
        return;
    for (uint32_t reference = 1; name_of(&copy->new->bundle, holds, reference); reference++)
        if (ub_is(ub_string(name, UB_NAME_SIZE), name_of(&copy->new->bundle, holds, reference)))
            copy->failed |=
                ub_extension_store(copy->new, copy->to, key, (const void *)&reference, UB_ANY) != 0;
}

static void copy_entry(struct ub_visitor *self, const void *key, const void *value)
{
    struct copy *copy = (struct copy *)self;
    copy->failed |= ub_extension_store(copy->new, copy->to, key, value, UB_ANY) != 0;
}

static void ignore_entry(struct ub_visitor *self, const void *key, const void *value)
{
}

static void copy_map(void *argument)
{
    struct copy *copy = argument;
    const struct ub_map *from = copy->from;
    bool newest_first = from->type->id == UB_STACK;
    struct ub_visitor *visitor = newest_first ? &(struct ub_visitor){ignore_entry} : &copy->visitor;
    uint32_t position = 0;
    while (from->type->operations->dump(from, position, visitor))
        position++;
    while (newest_first && position)
        from->type->operations->dump(from, --position, &copy->visitor);
}

bool ub_carry_finish(struct ub_extension *old, struct ub_extension *new, struct ub_text *error)
{
    EACH_PART(part, new)
    {
        if (fate_of(old, new, part) != COPIED)
            continue;
        const struct ub_part *before = namesake(old, part);
        struct ub_map *from = &old->maps[before->map];
        struct ub_map *to = &new->maps[part->map];
        bool data = to->type->holds == UB_HOLDS_DATA;
        struct copy copy = {{data ? copy_entry : copy_reference}, old, new, from, to};
        if (part->is_global && from->layout.offset != to->layout.offset)
            memcpy(new->run.box + to->layout.offset + part->offset,
                   old->run.box + from->layout.offset + before->offset, part->size);
        else if (!part->is_global && (!ub_run_guarded(&old->run, copy_map, &copy) || copy.failed))
            return ub_fail(error, "map %s cannot take the old entries", part->name);
    }
    EACH_PART(part, new)
    {
        if (fate_of(old, new, part) == SHARED)
            old->maps[namesake(old, part)->map].has_records = false;
    }
    return true;
}
