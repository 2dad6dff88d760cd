# In assembly, because a C compiler removes a division that it knows to be by zero.
    .section executable, "ax"

    .globl by_constant
by_constant:
    r0 = 100
    r0 /= 0
    exit

    .globl by_register
by_register:
    r0 = 100
    r3 = 0
    r0 /= r3
    exit
