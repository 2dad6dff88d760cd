/* Replaces first.c, and holds no trace of it. The map keeps its name and changes its layout, so
 * the replace needs a function that fills it:
 *
 *     def widen(old, new):
 *         new.maps["packets"][0] = old.maps["packets"][0]
 *
 *     element.replace("by_host.c", migrate=widen) */
#include <unibpf/bpf.h>

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} packets SEC(".maps");

SEC("bpffilter")
int quota(struct bpffilter_md *ctx)
{
    __u64 *count = bpf_map_lookup_elem(&packets, &(__u32){0});
    return count && ++*count <= 10 ? XDP_PASS : XDP_DROP;
}
