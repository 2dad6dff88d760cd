/* What host-compiled code and the runtime agree on. The host reads these through the native
 * module. A change to the box's layout, to a gate or to how a map is stored needs a new UB_ABI. */
#pragma once

#include <stdint.h>

enum {
    UB_ABI = 2,

    UB_MAX_INSTRUCTIONS = 65535, /* uBPF counts them in 16 bits */
    UB_MAX_PROGRAMS = 64,
    UB_MAX_HELPERS = 64,
    UB_MAX_MAPS = 256,
    UB_MAX_EXTENSIONS = 512,
    UB_MAX_TAIL_CALLS = 33,
    UB_MAX_BUNDLE = 64 << 20,
    UB_MAX_KEY = 512,
    UB_MAX_VALUE = 65536,
    UB_MAX_EVENT = 65536,
    UB_MAX_DATA = 65534, /* PREVAIL's proofs assume that no packet is longer */

    UB_MAX_INLINED = 256, /* bytes that a helper copies, if native code is to inline it */

    UB_FRAME_SIZE = 512,
    UB_MAX_FRAMES = 8,

    /* The box. Nothing lies in its first 64 KiB, and unmapped pages part each area from the next.
     */
    UB_STACK_TOP = 0x20000,
    UB_CONTEXT = 0x30000,
    UB_SLOTS = 0x32000,
    UB_SCRATCH = 0x38000,
    UB_PACKET = 0x40000,
    UB_FIRST_MAP = 0x100000,
    UB_MAPS_END = 0x7fff0000, /* PREVAIL's proofs assume that pointers lie below this */

    /* For a program that takes packets, native code runs a burst in one call. It returns early
     * after a run that has spent more of its budget than this. See engines/engine.h and slots.h. */
    UB_BURST = 64,
    UB_SLOT_SIZE = 32,
    UB_SLOT_VALUE = UB_SLOTS - UB_CONTEXT + 24, /* from a context to the value in its slot */
    UB_CURRENT = UB_SLOTS + UB_BURST * UB_SLOT_SIZE,
    UB_LIGHT_RUN = 2048,
    UB_SCOUT = 1,

    /* Native code is checked to stay this close to the box, and to use no more stack. */
    UB_BOX_MARGIN = 1 << 20,
    UB_NATIVE_STACK = 16 << 10,

    /* Native code reaches the runtime only by calling a gate. Gate N starts
     * (N + 1) * UB_GATE_SIZE bytes before the code. */
    UB_GATE_SIZE = 64,
    UB_GATE_OUT_OF_BUDGET = 0,
    UB_GATE_TOO_DEEP = 1,
    UB_GATE_FIRST_HELPER = 2,
};

#define UB_BOX_SPAN ((uint64_t)8 << 30)

/* An extension's read-only table has one of these for each map. A program refers to entry N as N
 * + 1. */
struct ub_table_entry {
    uint32_t offset;
    uint32_t unused;
    uint64_t seed;
};

/* What a program or a gate returns, in two registers. */
struct ub_outcome {
    uint64_t value;
    int64_t budget;
};
