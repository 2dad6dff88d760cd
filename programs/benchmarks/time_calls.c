/* Has experiments/native/calls.c call its function, and returns the nanoseconds that it took. */
#include <unibpf/bpf.h>

extern __u64 time_calls(__u64 count);
__u64 count;

SEC("executable")
__u64 timer(struct executable_md *ctx)
{
    return time_calls(count);
}
