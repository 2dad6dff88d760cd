/* Passes ten packets and drops the rest, until its 32-bit count wraps round. The two programs
 * beside it widen the count to 64 bits without losing it. */
#include <unibpf/bpf.h>

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} packets SEC(".maps");

SEC("bpffilter")
int quota(struct bpffilter_md *ctx)
{
    __u32 *count = bpf_map_lookup_elem(&packets, &(__u32){0});
    return count && ++*count <= 10 ? XDP_PASS : XDP_DROP;
}
