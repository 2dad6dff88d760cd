/* Writes far from its stack. As in CVE-2020-8835, it tests only 32 bits of the index. */
#include "distance.h"

SEC("executable")
__u64 stack_overrun(struct executable_md *ctx)
{
    volatile __u64 slots[4] = {0};
    __u64 index = distance(ctx) / 8;
    if ((__u32)index != 4)
        slots[index] = 1;
    return slots[0];
}
