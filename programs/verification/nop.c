/* The least that a verifier can be given: 2 instructions. */
#include <unibpf/bpf.h>

SEC("executable")
__u64 nop(struct executable_md *ctx)
{
    return 0;
}
