/* Running an extension: its context, its budget, tail calls, and recovery from faults. */
#pragma once

#include "escape.h"
#include "slots.h"

/* Linux leaves an XDP program this much room in front of a packet. */
enum { UB_HEADROOM = 216, UB_PACKET_DATA = UB_PACKET + 256 };
enum { UB_PACKET_AREA = UB_PACKET_DATA - UB_PACKET + UB_MAX_DATA };

enum {
    /* How much budget a batch of runs spends between two looks at the clock. */
    UB_BATCH_WORK = 1 << 17,
    UB_YIELD_NS = 1000 * 1000,
    UB_REPLY_NS = 100 * UB_YIELD_NS,
};

enum ub_fault_kind { UB_FAULT_READ, UB_FAULT_WRITE, UB_FAULT_BUDGET, UB_FAULT_DEPTH };

struct ub_run {
    int64_t budget; /* first, where a gate finds it */
    int64_t full_budget;
    uint8_t *box;
    uint32_t table; /* where its maps are listed */
    struct ub_extension *extension;
    const struct ub_program *next; /* set by a tail call */
    uint32_t tail_calls;
    bool in_use; /* by a series of runs that has yielded to the application */
    enum ub_fault_kind fault;
    int64_t fault_offset;
    void *escape[UB_ESCAPE_WORDS];
    struct {
        bool used;
        bool entered; /* the program itself runs, and not a helper */
        uint32_t rights;
        void *outer_stack;
    } isolation; /* by the hardware */
    struct ub_scouting {
        uint32_t turn;
        bool pays;
        bool pointless; /* the code has no scout */
        uint64_t rival_ns;
    } scouting; /* see burst.c */
};

struct ub_result {
    uint64_t value;
    uint64_t runs;
    uint64_t ns; /* of all the runs */
};

/* Makes `data` the packet, and writes a fresh context. */
void ub_run_prepare(struct ub_run *run, struct ub_span data, uint32_t port);
/* Copies the packet's place into the context. */
void ub_run_publish_packet(struct ub_run *run);
/* What the runs since then have made of it. */
struct ub_span ub_run_packet(const struct ub_run *run);
/* Runs up to `repeat` times, but returns early once a tenth of a second has passed. Returns false
 * after a fault, which is then on the extension's record. */
bool ub_run_repeat(struct ub_run *run, uint64_t repeat, struct ub_result *result);
/* Runs once on the context as it is. After a fault, returns false and leaves `value` alone. */
bool ub_run_once(struct ub_run *run, uint64_t *value);

/* For work under ub_run_guarded that has called an entry, and finds run->next set. */
struct ub_outcome ub_run_follow_tail_calls(struct ub_run *run, uint32_t context,
                                           struct ub_outcome outcome);
/* Puts the fault that cut such work short on the extension's record. */
void ub_run_record_fault(struct ub_run *run);

/* Does work that touches the box. Returns false if a fault cut it short. */
bool ub_run_guarded(struct ub_run *run, void (*work)(void *), void *argument);

/* The rest is for helpers and engines, during a run. */

_Noreturn void ub_run_out_of_budget(void *run);
_Noreturn void ub_run_too_deep(void *run);

/* Entered by a jump, from wherever a fault was. */
_Noreturn void ub_run_resume(void);

/* Pays for work that a helper is about to do. A unit is about one instruction. */
static inline void ub_charge(struct ub_run *run, uint32_t units)
{
    run->budget -= units;
    if (run->budget < 0)
        ub_run_out_of_budget(run);
}

static inline void ub_charge_bytes(struct ub_run *run, uint32_t size)
{
    ub_charge(run, size / 8);
}
