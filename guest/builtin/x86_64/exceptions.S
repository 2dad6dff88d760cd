/* From an exception to on_trap. Nothing returns to the code that trapped, so no register is kept.
 *
 * The CPU pushes its frame with the rights of that code, which may be an isolated program. So the
 * frame goes to a page that holds nothing else, and that is left blank. */

    .text
    .globl trap_without_error, trap_with_error, trap_page_fault
trap_without_error:
    push $0
trap_with_error:
    xor %edi, %edi
    jmp 1f
trap_page_fault:
    mov $1, %edi
1:  mov %cr4, %rax
    bt $22, %eax /* whether protection keys are on */
    jnc 2f
    xor %eax, %eax
    xor %ecx, %ecx
    xor %edx, %edx
    wrpkru
2:  pop %rsi
    pop %rdx
    mov $trap_landing + 4096, %rsp
    .rept 6
    push $0
    .endr
    mov $trap_stack_top, %rsp
    cld
    call on_trap

    .bss
    .balign 4096
    .globl trap_landing
trap_landing:
    .skip 4096
    /* Traps get their own stack, so that an overflow of the main one can be reported. */
    .skip 16 << 10
trap_stack_top:

    .section .note.GNU-stack, "", @progbits
