/* What probes need from an architecture. */
#pragma once

#include "port.h"

enum { UB_REGISTER_ARGUMENTS = 6 };
/* Where a call leaves its return address in a register, the return slot is a trampoline's own copy,
 * whose place on the stack the function then uses for other things. */
#if defined(__x86_64__)
enum { UB_SITE_SIZE = 5, UB_SCRATCH_REGISTERS = 2, UB_SLOT_LASTS = true };
#else
enum { UB_SITE_SIZE = 8, UB_SCRATCH_REGISTERS = 11, UB_SLOT_LASTS = false };
#endif

/* As a trampoline saves them: all that a function may change, but for the vector registers. */
struct ub_registers {
    uint64_t arguments[UB_REGISTER_ARGUMENTS];
    uint64_t scratch[UB_SCRATCH_REGISTERS];
    uint64_t result;
    uintptr_t resume; /* where the trampoline goes on; at a return, this is the return slot */
    uintptr_t caller; /* at an entry, this is the return slot */
};

/* A probed site calls the first, and a function with a return probe returns to the second. */
void ub_entry_trampoline(void);
void ub_return_trampoline(void);
void ub_on_entry(struct ub_registers *registers);
void ub_on_return(struct ub_registers *registers);

/* Whether a site holds the no-ops that the compiler left there. They are copied to `bytes`. */
bool ub_site_is_free(uintptr_t site, uint8_t bytes[UB_SITE_SIZE]);
uintptr_t ub_site_function(uintptr_t site);
void ub_site_arm(uintptr_t site);

/* For calling code that may use vector registers. They do not nest. */
void ub_vectors_save(void);
void ub_vectors_restore(void);
