/* About SIZE instructions, of which every fifth is a branch that may go either way. */
#ifndef SIZE
#define SIZE 1000
#endif

    .section executable, "ax"
    .globl forks
forks:
    call 7 /* bpf_get_prandom_u32 */
    r1 = r0
    .rept SIZE / 5
    r1 *= 1103515245
    r1 += 12345
    if r1 s< 0 goto +2
    r0 ^= r1
    r0 = be64 r0
    .endr
    exit
