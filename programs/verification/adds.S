/* A long, straight program: SIZE additions, and two more instructions. */
#ifndef SIZE
#define SIZE 1000
#endif

    .section executable, "ax"
    .globl adds
adds:
    r0 = 0
    .rept SIZE
    r0 += 1
    .endr
    exit
