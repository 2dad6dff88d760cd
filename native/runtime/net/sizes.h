/* A pipeline's limits. The host reads them through the native module. */
#pragma once

enum {
    UB_MAX_ELEMENTS = 4096,
    UB_BATCH = 64,        /* a batch is a 64-bit mask */
    UB_MAX_FRAME = 1600,  /* what fits an ordinary buffer; a longer packet needs a large one */
    UB_MAX_LAPS = 64,     /* how often one packet may go round a cycle of the graph */
    UB_MAX_BACKLOG = 256, /* packets that wait for a device's ring */
    UB_KEPT_FAULTS = 4,
    /* What may wait for a migration. */
    UB_MAX_HELD = 2048,
    UB_MAX_LARGE_HELD = 4,
    UB_MAX_HOLD_SECONDS = 10,
};
