/* Reads past a map's value. As in CVE-2021-3490, an AND seems to bound the index. */
#include "distance.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} values SEC(".maps");

SEC("executable")
__u64 map_overrun(struct executable_md *ctx)
{
    char *value = bpf_map_lookup_elem(&values, &(__u32){0});
    return value ? *(__u64 *)(value + (distance(ctx) & ~7ull)) : 0;
}
