/* The state of one runtime. */
#pragma once

#include "console/console.h"
#include "events.h"
#include "replace.h"
#include "store.h"

enum { UB_MAX_KEYS = 16, UB_MAX_PATH = 1024, UB_DEFAULT_BUDGET = 1 << 24 };

/* Read once, at boot. No command changes them. */
struct ub_settings {
    uint8_t keys[UB_MAX_KEYS][UB_KEY_SIZE];
    uint32_t key_count;
    bool allow_unverified;
    bool lab;
    bool manual_clock;
    int64_t budget;
    char share[UB_MAX_PATH]; /* the host's name for the shared folder, if there is one */
};

struct unibpf {
    struct ub_settings settings;
    uint64_t boot_id;
    uint64_t manual_ns; /* the time that programs see, if the clock is manual */
    uint64_t epoch_ns;  /* the date at which their clock read 0 */
    uint64_t epoch_due; /* when that is next checked */
    uint64_t random_state;
    uint32_t last_id;
    struct ub_extension *extensions[UB_MAX_EXTENSIONS]; /* oldest first */
    uint32_t extension_count;
    struct ub_replace replace;
    struct ub_pipeline *pipeline;
    bool in_command; /* so that nothing else changes extensions while it yields */
    struct ub_store store;
    struct ub_store symbols;
    uint32_t symbol_count;
    struct ub_events events;
    struct ub_console console;
};

/* The time that programs see. */
static inline uint64_t ub_program_clock(const struct unibpf *runtime)
{
    return runtime->settings.manual_clock ? runtime->manual_ns : unibpf_port_monotonic_ns();
}

/* While a command, a probe or a hook is under way, other probes and hooks are skipped. They come
 * from an interrupt, or from code that the runtime has called. A guest has one CPU, and whatever
 * interrupts puts the flag back, so it needs no atomic instruction. Returns what it was. */
static inline bool ub_set_busy(bool busy)
{
    extern bool ub_busy;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    bool before = __atomic_load_n(&ub_busy, __ATOMIC_RELAXED);
    __atomic_store_n(&ub_busy, busy, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return before;
}

/* Lets the application run in the middle of a command, and its probes and hooks with it. */
void ub_yield(void);
