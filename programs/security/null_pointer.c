/* Uses the result of a lookup that found nothing. */
#include <unibpf/bpf.h>

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4);
    __type(key, __u32);
    __type(value, __u64);
} empty SEC(".maps");

SEC("executable")
__u64 null_pointer(struct executable_md *ctx)
{
    __u32 key = 7;
    __u64 *value = bpf_map_lookup_elem(&empty, &key);
    return *value;
}
