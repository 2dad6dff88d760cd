/* Adds to a pointer that may be null before it tests it, as in CVE-2022-23222. */
#include "distance.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} empty SEC(".maps");

SEC("executable")
__u64 null_arithmetic(struct executable_md *ctx)
{
    char *value = bpf_map_lookup_elem(&empty, &(__u32){0});
    value += distance(ctx);
    asm volatile("" : "+r"(value));
    if (value)
        *(__u64 *)value = 0;
    return 0;
}
