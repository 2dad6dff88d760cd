/* Gates: the few instructions that lead from native code to the runtime. Each architecture has a
 * file that writes them.
 *
 * The code passes its budget as the sixth argument and gets it back as the second result. The
 * host's checker has seen that it uses nothing else that a gate leaves in a register. */
#pragma once

#include "engine.h"
#include "run.h"

/* `function` is a helper. */
void ub_write_helper_gate(struct ub_text gate, struct ub_run *run, const void *function);
/* `function` takes the run, and does not return. */
void ub_write_stop_gate(struct ub_text gate, struct ub_run *run, const void *function);

/* Either kind, by its number, for code that the hardware isolates. */
void ub_write_isolated_gate(struct ub_text gate, uint32_t number, struct ub_run *run,
                            const void *function);
/* Runs `program->isolated` on its own stack, with the rights to exposed memory alone. */
ub_entry ub_isolated_enter;
/* Takes back the runtime's rights after a fault, and goes on to ub_run_resume. */
_Noreturn void ub_isolated_resume(void);
