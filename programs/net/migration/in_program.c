/* Replaces first.c, and migrates by itself. It declares the old map as it was, so that the replace
 * keeps it, and copies the count to a new map when the first packet comes. */
#include <unibpf/bpf.h>

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} packets SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} wide_packets SEC(".maps");

__u8 migrated;

SEC("bpffilter")
int quota(struct bpffilter_md *ctx)
{
    __u32 *old = bpf_map_lookup_elem(&packets, &(__u32){0});
    __u64 *count = bpf_map_lookup_elem(&wide_packets, &(__u32){0});
    if (!old || !count)
        return XDP_DROP;
    if (!migrated) {
        *count = *old;
        migrated = 1;
    }
    return ++*count <= 10 ? XDP_PASS : XDP_DROP;
}
