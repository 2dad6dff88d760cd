/* The least that QEMU can boot: it prints one character and halts. */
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
