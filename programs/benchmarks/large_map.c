/* A hash map of ENTRIES entries, for timing the host's access to it. */
#include <unibpf/bpf.h>

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, ENTRIES);
    __type(key, __u32);
    __type(value, __u64);
} table SEC(".maps");

SEC("executable")
int large_map(void *ctx)
{
    return 0;
}
