/* An engine turns one program of a bundle into a function that runs it. */
#pragma once

#include "abi.h"
#include "text.h"

struct ub_extension;
struct ub_program;

/* `context` and `table` are box offsets. Host-compiled code has this signature too.
 *
 * Code that `takes_bursts` finds two more things in `context`. The upper half is how far after it
 * the last context lies. It runs each, keeps slots.h's `current` up to date, and fills in each
 * value. With UB_SCOUT it changes nothing, and only notes what those runs will need of large maps;
 * it returns 0 if it has none. */
typedef struct ub_outcome ub_entry(uint8_t *box, uint64_t context, uint64_t table, int64_t budget,
                                   const struct ub_program *program);

struct ub_program {
    ub_entry *entry;
    struct ub_run *run;
    ub_entry *isolated; /* the code's own entry, if the hardware isolates it */
    bool takes_bursts;
    uint32_t length;             /* in instructions */
    void *block;                 /* executable memory, from ub_allocate */
    struct ub_span machine_code; /* within the block */
    struct ubpf_vm *vm;
};

struct ub_engine {
    const char *name;
    bool (*load)(struct ub_extension *extension, uint32_t index, struct ub_text *error);
    /* Also takes a program that was loaded in part, or not at all. */
    void (*unload)(struct ub_program *program);
};

extern const struct ub_engine ub_native_engine, ub_jit_engine, ub_interp_engine;
/* Those that this guest has, and then NULL. */
extern const struct ub_engine *const ub_engines[];

/* Returns NULL if there is none. */
static inline const struct ub_engine *ub_engine_named(struct ub_span name)
{
    const struct ub_engine *const *engine = ub_engines;
    while (*engine && !ub_is(name, (*engine)->name))
        engine++;
    return *engine;
}
