#include <unibpf/tracing.h>

__u64 address;
__u32 size;
char found[64];

SEC("tracer")
long peek(struct tracer_md *ctx)
{
    __u32 wanted = size;
    return wanted <= sizeof(found) ? bpf_probe_read_kernel(found, wanted, (void *)address) : -1;
}
