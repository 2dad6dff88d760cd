/* Reads far past its data, in the hope of finding the guest's secrets. */
#include <unibpf/bpf.h>

SEC("executable")
__u64 out_of_bounds(struct executable_md *ctx)
{
    if (ctx->data + 1 > ctx->data_end)
        return 0;
    return *(__u64 *)(ctx->data + 30000);
}
