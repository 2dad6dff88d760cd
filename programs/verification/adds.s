# A long, straight program: 1,002 instructions.
    .section executable, "ax"
    .globl adds
adds:
    r0 = 0
    .rept 1000
    r0 += 1
    .endr
    exit
