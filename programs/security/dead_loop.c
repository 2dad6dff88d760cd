/* Waits for an odd number to be even. As in CVE-2020-27194, an OR decides the bound. */
#include "distance.h"

SEC("executable")
__u64 dead_loop(struct executable_md *ctx)
{
    __u64 round = 0;
    for (__u64 limit = distance(ctx) * 2, odd = 1; odd != limit; round++) {
        odd = round | 1;
        asm volatile("" : "+r"(odd));
    }
    return round;
}
