#include "gates.h"

#include "extension.h"
#include "speculation.h"

#ifdef __aarch64__

/* ldr of the word that lies this many instructions ahead. */
#define LOAD(reg, ahead) (0x58000000 | (ahead) << 5 | (reg))

/* The two addresses follow the instructions, whose number is even. */
static void write_gate(struct ub_text gate, const uint32_t *code, size_t size, struct ub_run *run,
                       const void *function)
{
    const void *addresses[] = {run, function};
    ub_write(&gate, code, size);
    ub_write(&gate, (const void *)addresses, sizeof(addresses));
}

void ub_write_helper_gate(struct ub_text gate, struct ub_run *run, const void *function)
{
    static const uint32_t code[] = {
        LOAD(16, 10), /* ldr x16, run */
        LOAD(17, 11), /* ldr x17, function */
        0xf9000205,   /* str x5, [x16] */
        0xaa1003e5,   /* mov x5, x16 */
        0xa9bf7bf0,   /* stp x16, x30, [sp, -16]! */
        0xd63f0220,   /* blr x17 */
        0xa8c17be1,   /* ldp x1, x30, [sp], 16 */
        0xf9400021,   /* ldr x1, [x1] */
        0xd65f03c0,   /* ret */
        0,
    };
    _Static_assert(sizeof(code) + 16 <= UB_GATE_SIZE, "a gate must fit");
    write_gate(gate, code, sizeof(code), run, function);
}

void ub_write_stop_gate(struct ub_text gate, struct ub_run *run, const void *function)
{
    static const uint32_t code[] = {
        LOAD(0, 4),  /* ldr x0, run */
        LOAD(16, 5), /* ldr x16, function */
        0xd61f0200,  /* br x16 */
        0,
    };
    write_gate(gate, code, sizeof(code), run, function);
}

/* ---- At EL0 ---- */

#define SVC(number) (0xd4000001 | (uint32_t)(number) << 5)

/* The program returns to an svc of this number, which lies at this place in each gate. */
enum { RETURNED = 0xffff, RETURN_PLACE = 8 };

void ub_write_isolated_gate(struct ub_text gate, uint32_t number, struct ub_run *run,
                            const void *function)
{
    const uint32_t code[] = {SVC(number), 0xd65f03c0 /* ret */, SVC(RETURNED)};
    ub_write(&gate, code, sizeof(code));
}

/* A gate's number is all that is taken from EL0 to choose a function. */
struct ub_outcome ub_isolated_enter(uint8_t *box, uint64_t context, uint64_t table, int64_t budget,
                                    const struct ub_program *program)
{
    struct ub_run *run = program->run;
    const struct ub_extension *extension = run->extension;
    struct unibpf_registers cpu = {
        .x = {(uintptr_t)box, context, table,
              budget, [30] = (uintptr_t)program->machine_code.start - UB_GATE_SIZE + RETURN_PLACE},
        .sp = (uintptr_t)box - UB_ISOLATED_STACK_END,
        .pc = (uintptr_t)program->isolated};
    for (uint64_t *x = cpu.x;; x[1] = run->budget) {
        run->isolation.entered = true;
        uint32_t number = unibpf_port_run_isolated(&cpu, box);
        uint32_t helper = number - UB_GATE_FIRST_HELPER;
        run->isolation.entered = false;
        if (number == RETURNED)
            return (struct ub_outcome){x[0], (int64_t)x[1]};
        if (number == UB_GATE_TOO_DEEP)
            ub_run_too_deep(run);
        if (helper >= extension->bundle.helper_count) /* also a gate that it does not have */
            ub_run_out_of_budget(run);
        run->budget = (int64_t)x[5];
        x[0] = extension->helpers[ub_clamp(helper, extension->bundle.helper_count)]->function(
            x[0], x[1], x[2], x[3], x[4], run);
    }
}

/* The exception has already led back to EL1. */
void ub_isolated_resume(void)
{
    ub_run_resume();
}

#endif
