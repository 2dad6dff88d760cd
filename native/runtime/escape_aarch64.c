#include "escape.h"

#ifdef __aarch64__

/* The registers that a callee must keep. Code without vector registers leaves theirs alone. */
__asm__(".pushsection .text\n"
        ".macro ub_kept_registers move\n"
        "    \\move x19, x20, [x0]\n"
        "    \\move x21, x22, [x0, 16]\n"
        "    \\move x23, x24, [x0, 32]\n"
        "    \\move x25, x26, [x0, 48]\n"
        "    \\move x27, x28, [x0, 64]\n"
        "    \\move x29, x30, [x0, 80]\n"
        "    \\move x1, xzr, [x0, 96]\n"
#ifdef __ARM_NEON
        "    \\move d8, d9, [x0, 112]\n"
        "    \\move d10, d11, [x0, 128]\n"
        "    \\move d12, d13, [x0, 144]\n"
        "    \\move d14, d15, [x0, 160]\n"
#endif
        ".endm\n"
        ".globl ub_setjmp, ub_longjmp\n"
        ".hidden ub_setjmp, ub_longjmp\n"
        ".balign 4\n"
        "ub_setjmp:\n"
        "    mov x1, sp\n"
        "    ub_kept_registers stp\n"
        "    mov w0, 0\n"
        "    ret\n"
        "ub_longjmp:\n"
        "    ub_kept_registers ldp\n"
        "    mov sp, x1\n"
        "    mov w0, 1\n"
        "    ret\n"
        ".popsection\n");

#endif
