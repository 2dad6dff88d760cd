/* From the entry point, at EL1 with the MMU and interrupts off, to C. And the exception vectors. */

    .macro address register, symbol
    adrp \register, \symbol
    add \register, \register, :lo12:\symbol
    .endm

    .text
    .globl image_start
image_start:
    address x0, image_stack_top
    mov sp, x0
    address x0, vectors
    msr vbar_el1, x0
    bl mmu_init
    bl machine_start

    /* Nothing returns to the code that trapped, so no register but the stack pointer is kept.
     * Traps get their own stack, so that an overflow of the main one can be reported. */
trap:
    mov x19, sp
    address x0, trap_stack_top
    mov sp, x0
    bl on_trap
    msr elr_el1, x0
    mov sp, x19
    eret

    .balign 2048
vectors:
    .irp handler, trap, trap, from_el0, trap
    .rept 4
    b \handler
    .balign 128
    .endr
    .endr

    .bss
    .balign 16
    .skip 16 << 10
trap_stack_top:

    .section .note.GNU-stack, "", @progbits
