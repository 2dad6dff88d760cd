/* An extension: a bundle loaded in this guest, with its box, its maps and its code. */
#pragma once

#include "engines/engine.h"
#include "events.h"
#include "maps/map.h"
#include "run.h"
#include "spec.h"

struct ub_element;

struct ub_extension {
    struct ub_run run; /* first, where run.c expects it */
    struct unibpf *runtime;
    struct ub_box *box;
    uint32_t id;
    uint32_t serial;            /* names its maps. It starts as the id, and a replace changes it */
    struct ub_element *element; /* of the pipeline, if it is one */
    uint64_t held_until;        /* while that element's packets wait for a migration; or 0 */
    const struct ub_engine *engine;
    const struct ub_program_type *type;
    const struct ub_helper *helpers[UB_MAX_HELPERS]; /* in the bundle's order */
    bool uses_extents;                               /* one of them does */
    struct ub_program programs[UB_MAX_PROGRAMS];
    struct ub_history { /* which outlasts a replace */
        uint64_t runs;
        uint64_t faults;
        uint64_t dropped;
        uint64_t unreported; /* of those, by a ring buffer since the host last took its events */
        uint64_t skipped;
        char fault[128]; /* the latest */
        size_t fault_size;
    } history;
    uint64_t inherited_faults; /* of the programs that it has replaced */
    uint64_t map_memory;
    struct ub_bundle bundle;
    struct ub_map maps[UB_MAX_MAPS];
};

/* Loads a bundle from a block of ub_allocate, which it keeps or frees. A verified one joins `box`,
 * if that is not NULL. On failure nothing in the guest has changed. */
struct ub_extension *ub_extension_load(struct unibpf *runtime, struct ub_span bundle,
                                       const struct ub_engine *engine, struct ub_box *box,
                                       struct ub_text *error);
/* What waits in its ring buffers moves to the guest's events, unless that is to `discard`. */
void ub_extension_unload(struct ub_extension *extension, bool discard);

/* The steps of a load, which a replace takes too. The first takes over the bundle, and checks it.
 * The second makes the code, and each map that has no place in `extension->box` yet. */
struct ub_extension *ub_extension_open(struct unibpf *runtime, struct ub_span bundle,
                                       const struct ub_engine *engine, struct ub_text *error);
bool ub_extension_build(struct ub_extension *extension, struct ub_text *error);
void ub_extension_destroy(struct ub_extension *extension);

/* Parses a bundle if the guest trusts it, and finds the program type and helpers that it was
 * verified against. */
bool ub_admit(struct ub_extension *extension, struct ub_span bundle, struct ub_text *error);
/* Has the hardware isolate it, if that can be done. */
bool ub_admit_isolation(struct ub_extension *extension, struct ub_text *error);
/* The parts of ub_admit that apply to anything that is signed. */
bool ub_admit_key(const struct unibpf *runtime, const uint8_t *key, struct ub_text *error);
bool ub_admit_claims(const struct ub_claims *claims, struct ub_text *error);

/* Stores an entry for the host or from a bundle. Returns 0 or a negative error number. */
int ub_extension_store(struct ub_extension *extension, struct ub_map *map, const uint8_t *key,
                       const uint8_t *value, uint64_t flags);

bool ub_extension_emit(struct ub_extension *extension, enum ub_event_kind kind,
                       const struct ub_map *map, struct ub_span data, struct ub_span more);
/* Brings its history up to date with what its ring buffers have dropped. */
void ub_extension_count_drops(struct ub_extension *extension);
/* Moves ring-buffer records to the guest's events. Those that do not fit stay where they are,
 * unless this is the `last` chance. Returns whether any stayed. */
bool ub_extension_drain(struct ub_extension *extension, bool last);

/* For work under ub_run_guarded: one run on a context as it is. */
static inline struct ub_outcome ub_run_on(struct ub_run *run, uint32_t context, int64_t budget)
{
    /* A run is the start of its extension, so these addresses need no load. */
    struct ub_extension *extension = (struct ub_extension *)run;
    const struct ub_program *program = &extension->programs[0];
    extension->history.runs++;
    struct ub_outcome outcome = program->entry(run->box, context, run->table, budget, program);
    return __builtin_expect(run->next != NULL, 0) ? ub_run_follow_tail_calls(run, context, outcome)
                                                  : outcome;
}

static inline bool ub_claims(const struct ub_extension *extension, uint32_t any_of)
{
    return extension->bundle.claims->checks & any_of;
}

/* The map that a program's reference names, or NULL. */
static inline struct ub_map *ub_extension_map(struct ub_extension *extension, uint64_t reference)
{
    uint64_t index = reference - 1;
    return index < extension->bundle.map_count ? &extension->maps[index % UB_MAX_MAPS] : NULL;
}
