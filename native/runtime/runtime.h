/* The state of one runtime. */
#pragma once

#include "console/console.h"
#include "events.h"

enum { UB_MAX_KEYS = 16, UB_DEFAULT_BUDGET = 1 << 24 };

/* Read once, at boot. No command changes them. */
struct ub_settings {
    uint8_t keys[UB_MAX_KEYS][UB_KEY_SIZE];
    uint32_t key_count;
    bool allow_unverified;
    bool lab;
    bool manual_clock;
    int64_t budget;
};

struct unibpf {
    struct ub_settings settings;
    uint64_t boot_id;
    uint64_t manual_ns; /* the time that programs see, if the clock is manual */
    uint64_t random_state;
    uint32_t last_id;
    struct ub_extension *extensions[UB_MAX_EXTENSIONS]; /* oldest first */
    uint32_t extension_count;
    struct ub_events events;
    struct ub_console console;
};
