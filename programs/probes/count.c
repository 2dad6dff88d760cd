/* Counts the calls of each function that it is attached to. */
#include <unibpf/tracing.h>

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, __u64);
    __type(value, __u64);
} calls SEC(".maps");

SEC("tracer")
int bpf_tracer(struct tracer_md *ctx)
{
    __u64 function = PT_REGS_IP(ctx);
    __u64 *count = bpf_map_lookup_elem(&calls, &function);
    if (count)
        ++*count;
    else
        bpf_map_update_elem(&calls, &function, &(__u64){1}, BPF_ANY);
    return 0;
}
