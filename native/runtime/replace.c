#include "replace.h"

#include "carry.h"
#include "extension.h"
#include "hooks.h"
#include "net/element.h"
#include "probes/probes.h"
#include "runtime.h"

static bool may_follow(const struct ub_extension *old, const struct ub_extension *new,
                       struct ub_text *error)
{
    if (new->type != old->type)
        return ub_fail(error, "the new program has the type %s, and the old one has %s",
                       new->type->name, old->type->name);
    bool shared = old->element && old->box == old->element->pipeline->box;
    return !shared || ub_claims(new, UB_VERIFIED) ||
           ub_fail(error, "an unverified program cannot join the pipeline's box");
}

static bool mark_renewed(const struct ub_extension *new, struct ub_span ids, struct ub_text *error)
{
    if (!ids.size)
        return true;
    bool *renewed = new->runtime->replace.renewed = ub_allocate(new->bundle.part_count + 1);
    if (!renewed)
        return ub_fail(error, "the guest is out of memory");
    for (size_t at = 0; at + sizeof(uint64_t) <= ids.size; at += sizeof(uint64_t)) {
        const struct ub_part *part = ub_part_with_id(&new->bundle, ub_eight_bytes(ids.start + at));
        if (!part)
            return ub_fail(error, "the program has no such map or global");
        renewed[part - new->bundle.parts] = true;
    }
    return true;
}

static bool stage(struct ub_extension *old, struct ub_span bundle, const struct ub_engine *engine,
                  bool migrate, struct ub_span renewed, struct ub_text *error)
{
    struct unibpf *runtime = old->runtime;
    ub_replace_cancel(runtime);
    struct ub_extension *new = ub_extension_open(runtime, bundle, engine, error);
    if (!new)
        return false;
    ub_yield();
    (new->box = old->box)->users++;
    if (!may_follow(old, new, error) || !mark_renewed(new, renewed, error) ||
        !ub_carry_prepare(old, new, migrate, error) || !ub_extension_build(new, error)) {
        ub_extension_destroy(new);
        ub_replace_cancel(runtime);
        return false;
    }
    ub_yield();
    runtime->replace.old = old;
    runtime->replace.new = new;
    return true;
}

bool ub_replace_prepare(struct ub_extension *old, struct ub_span bundle,
                        const struct ub_engine *engine, bool migrate, struct ub_text *error)
{
    if (!stage(old, bundle, engine, migrate, (struct ub_span){0}, error))
        return false;
    if (migrate && old->element)
        old->runtime->replace.new->held_until = old->held_until =
            unibpf_port_monotonic_ns() + UB_MAX_HOLD_SECONDS *UB_SECOND;
    return true;
}

bool ub_replace_renew(struct ub_extension *old, struct ub_span bundle,
                      const struct ub_engine *engine, struct ub_span parts, struct ub_text *error)
{
    return stage(old, bundle, engine, true, parts, error);
}

void ub_replace_list_fresh(const struct unibpf *runtime, struct ub_text *reply)
{
    const struct ub_bundle *bundle = &runtime->replace.new->bundle;
    for (const struct ub_part *part = bundle->parts; part < bundle->parts + bundle->part_count;
         part++)
        if (!ub_carry_keeps(runtime->replace.old, runtime->replace.new, part))
            ub_print(reply, "%lu\n", part->id);
}

void ub_replace_cancel(struct unibpf *runtime)
{
    struct ub_replace replace = runtime->replace;
    runtime->replace = (struct ub_replace){0};
    ub_free(replace.renewed);
    if (replace.new) {
        replace.old->held_until = 0;
        if (replace.old->element)
            replace.old->element->due = 0; /* for the packets that have waited */
        ub_extension_destroy(replace.new);
    }
}

/* Nothing here yields, so it all happens between two packets. */
static void hand_over(struct ub_extension *old, struct ub_extension *new)
{
    struct unibpf *runtime = old->runtime;
    new->id = old->id;
    new->history = old->history;
    new->inherited_faults = old->history.faults;
    new->held_until = 0;
    new->element = old->element;
    if (new->element)
        new->element->extension = new;
    ub_probes_hand_over(old, new);
    ub_hooks_hand_over(old, new);
    for (uint32_t i = 0; i < runtime->extension_count; i++)
        if (runtime->extensions[i] == old)
            runtime->extensions[i] = new;
}

bool ub_replace_commit(struct unibpf *runtime, struct ub_text *error)
{
    struct ub_extension *old = runtime->replace.old;
    struct ub_extension *new = runtime->replace.new;
    bool done = false;
    if (new->held_until && !old->held_until)
        ub_print(error,
                 "the migration took more than %u seconds, %u jumbo packets or %u packets, "
                 "so the old program has gone on",
                 UB_MAX_HOLD_SECONDS, UB_MAX_LARGE_HELD, UB_MAX_HELD);
    else
        done = ub_carry_finish(old, new, error);
    if (done) {
        ub_extension_drain(old, true);
        hand_over(old, new);
        runtime->replace.new = old; /* now it is the one to go */
        ub_yield();
    }
    ub_replace_cancel(runtime);
    return done;
}
