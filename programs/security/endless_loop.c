/* Its counter wraps round before it can reach the limit. */
#include <unibpf/bpf.h>

__u64 rounds;

SEC("executable")
__u64 endless_loop(struct executable_md *ctx)
{
    for (__u8 i = 0; i < 256; i++)
        *(volatile __u64 *)&rounds += 1;
    return rounds;
}
