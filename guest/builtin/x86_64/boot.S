/* From the PVH entry point, in 32-bit mode with the start info in ebx, to C in 64-bit mode. */

    .section .note.Xen, "a", @note
    .balign 4
    .long 4, 8, 18 /* XEN_ELFNOTE_PHYS32_ENTRY */
    .asciz "Xen"
    .quad image_start

    .text
    .code32
    .globl image_start
image_start:
    /* Map the first 4 GiB one to one in large pages. Only the first, with the image, can execute.
     * All are user pages, as entries.h explains. */
    xor %ecx, %ecx
1:  mov %ecx, %eax
    shl $21, %eax
    or $0x87, %eax
    mov %eax, low_directories(, %ecx, 8)
    movl $0x80000000, low_directories + 4(, %ecx, 8)
    inc %ecx
    cmp $2048, %ecx
    jne 1b
    movl $0, low_directories + 4

    mov $page_root, %eax
    mov %eax, %cr3
    mov $0x20, %eax /* physical address extension */
    mov %eax, %cr4
    mov $0xc0000080, %ecx
    rdmsr
    or $0x900, %eax /* long mode, and the no-execute bit */
    wrmsr
    mov $0x80010011, %eax /* paging, and write protection that binds the kernel too */
    mov %eax, %cr0
    lgdt gdt_pointer
    ljmp $8, $2f

    .code64
2:  xor %eax, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss
    mov $image_stack_top, %rsp
    mov %ebx, %edi
    call machine_start

    /* The tables that the CPU reads in a trap. They have a page to themselves, and so a key. */
    .data
    .balign 4096
    .globl trap_tables, gdt, task_state, interrupt_gates
trap_tables:
gdt:
    .quad 0
    .quad 0x00af9b000000ffff /* 64-bit code */
    .quad 0, 0               /* the task state, which traps.c fills in */
gdt_pointer:
    .word gdt_pointer - gdt - 1
    .quad gdt
    .balign 16
task_state:
    .skip 104
    .balign 16
interrupt_gates: /* the rest of the page */

    .balign 4096
    .globl page_root
page_root:
    .quad low_pointers + 7
    .balign 4096
low_pointers:
    .quad low_directories + 7, low_directories + 0x1007
    .quad low_directories + 0x2007, low_directories + 0x3007
    .balign 4096

    .bss
    .balign 4096
    .globl low_directories
low_directories:
    .skip 4 * 4096

    .section .note.GNU-stack, "", @progbits
