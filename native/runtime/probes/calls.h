/* Calls that a return probe waits for.
 *
 * A call's return address is replaced by the trampoline's, and the call is known by the address of
 * that slot on the stack. So recursion, threads and interrupts need no care. A call outlives its
 * probe, for it must still find its way back. */
#pragma once

#include "machine.h"

enum { UB_MAX_CALLS = 4096 };

struct ub_call {
    uintptr_t *slot;
    uintptr_t caller;
    uintptr_t site;
    uint64_t arguments[UB_REGISTER_ARGUMENTS];
    uint64_t entered_ns;
    uint64_t newest_probe; /* one that is attached later must not see this call return */
    struct ub_call *next;
};

/* Takes the memory for them, once. */
bool ub_calls_init(void);
/* Diverts the return through this slot. Returns NULL if too many calls are waiting. */
struct ub_call *ub_call_begin(uintptr_t *slot);
/* Puts the return address back. The call can be read until the next one begins. */
const struct ub_call *ub_call_end(uintptr_t *slot);
/* The return address in a slot, or the one that was diverted from it. */
uintptr_t ub_call_caller(const uintptr_t *slot);
/* Forgets calls that a longjmp or a thread's end has left behind; unless UB_SLOT_LASTS, only those
 * whose stack is gone. Not for use in an interrupt, which may come while a call is between its slot
 * and the trampoline. */
void ub_calls_sweep(void);
