/* To EL0 and back. No register of EL1's is left for EL0 to see, and none of EL0's is trusted. */

    .macro each_pair move, base, offset, first, second, rest:vararg
    \move \first, \second, [\base, \offset]
    .ifnb \rest
    each_pair \move, \base, (\offset + 16), \rest
    .endif
    .endm

    /* What a callee must keep. */
    .macro kept move
    each_pair \move, sp, 0, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, x30
    .endm

    /* From x2 on, in the struct unibpf_registers at x0. Its sp comes and goes in x1. */
    .macro program move
    each_pair \move, x0, 16, x2, x3, x4, x5, x6, x7, x8, x9, x10, x11, x12, x13, x14, x15
    each_pair \move, x0, 128, x16, x17, x18, x19, x20, x21, x22, x23, x24, x25, x26, x27
    each_pair \move, x0, 224, x28, x29, x30, x1
    .endm

    .text
    .globl to_el0, from_el0
to_el0:
    sub sp, sp, 112
    kept stp
    str x0, [sp, 96]
    ldr x1, [x0, 256]
    msr elr_el1, x1
    mov x1, 0x3c0 /* EL0, with interrupts masked as ever */
    msr spsr_el1, x1
    program ldp
    msr sp_el0, x1
    ldp x0, x1, [x0]
    eret
    dsb nsh /* some CPUs speculate past an eret */
    isb

    /* EL1's stack pointer is as to_el0 left it, so this returns to its caller. */
from_el0:
    stp x0, x1, [sp, -16]!
    ldr x0, [sp, 16 + 96]
    mrs x1, sp_el0
    program stp
    ldp x2, x3, [sp], 16
    stp x2, x3, [x0]
    mrs x1, elr_el1
    str x1, [x0, 256]
    kept ldp
    add sp, sp, 112
    ret

    .section .note.GNU-stack, "", @progbits
