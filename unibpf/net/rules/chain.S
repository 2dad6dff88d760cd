/* The program for a few rules. chain.py defines CHAIN, as a list of these macros.
 * r6 and r7 are the start and the end of the data. */

.macro step transport, offset, size, mask, low, span, yes, no
    r2 = r6
.if \transport
    r2 += 1
    if r2 > r7 goto \no
    r3 = *(u8 *)(r6 + 0)
    r3 &= 15
    r3 <<= 2
    r2 = r6
    r2 += r3
.endif
    r2 += \offset + \size
    if r2 > r7 goto \no

.if \size == 1
    r3 = *(u8 *)(r2 - 1)
.elseif \size == 4
    r3 = *(u32 *)(r2 - 4)
    r3 = be32 r3
.else
    r3 = *(u16 *)(r2 - 2)
    r3 = be16 r3
.endif
.if \size == 3
    r4 = *(u8 *)(r2 - 3)
    r4 <<= 16
    r3 |= r4
.endif

    w3 &= \mask
    w3 -= \low
    if w3 > \span goto \no
    goto \yes
.endm

.macro result output
    r0 = \output
    exit
.endm

.section bpffilter, "ax"
.globl rules
rules:
    r6 = *(u64 *)(r1 + 0)
    r7 = *(u64 *)(r1 + 8)
    CHAIN
