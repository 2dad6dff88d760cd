/* programs/probes/count.c, for Linux. */
#include <linux/bpf.h>
#include <linux/ptrace.h>

#include <bpf/bpf_helpers.h>

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, __u64);
    __type(value, __u64);
} calls SEC(".maps");

SEC("uprobe")
int count(struct pt_regs *registers)
{
    __u64 function = registers->rip;
    __u64 *count = bpf_map_lookup_elem(&calls, &function);
    if (count)
        ++*count;
    else
        bpf_map_update_elem(&calls, &function, &(__u64){1}, BPF_ANY);
    return 0;
}
