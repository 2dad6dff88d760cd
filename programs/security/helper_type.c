/* Hands a helper a number where it expects a pointer to text. */
#include <unibpf/bpf.h>

SEC("executable")
__u64 helper_type(struct executable_md *ctx)
{
    return bpf_trace_printk((const char *)0x1234, 8);
}
