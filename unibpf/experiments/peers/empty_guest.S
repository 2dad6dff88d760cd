/* The least that QEMU can boot: it prints one character and halts. */
#ifdef __aarch64__
    .globl _start
_start:
    mov x0, 0x09000000
    mov w1, '.'
    str w1, [x0]
1:  wfi
    b 1b
#else
    .section .note.Xen, "a", @note
    .balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad _start

    .text
    .code32
    .globl _start
_start:
    mov $0x3f8, %dx
    mov $'.', %al
    out %al, %dx
    hlt
#endif
