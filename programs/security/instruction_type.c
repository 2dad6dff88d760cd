/* Multiplies a pointer, which makes no sense and would reveal where the data lies. */
#include <unibpf/bpf.h>

SEC("executable")
__u64 instruction_type(struct executable_md *ctx)
{
    return (__u64)ctx->data * 3;
}
