#include "gates.h"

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

/* No port on arm64 offers hardware isolation, so a bundle that claims it is refused before these.
 */

void ub_write_isolated_helper_gate(struct ub_text gate, struct ub_run *run, const void *function)
{
    __builtin_trap();
}

void ub_write_isolated_stop_gate(struct ub_text gate, struct ub_run *run, const void *function)
{
    __builtin_trap();
}

struct ub_outcome ub_isolated_enter(uint8_t *box, uint64_t context, uint64_t table, int64_t budget,
                                    const struct ub_program *program)
{
    __builtin_trap();
}

void ub_isolated_resume(void)
{
    __builtin_trap();
}

#endif
