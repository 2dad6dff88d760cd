/* Has a helper take an array for a ring buffer, as in CVE-2021-34866, and writes to the result. */
#include "distance.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} values SEC(".maps");

SEC("executable")
__u64 wrong_map(struct executable_md *ctx)
{
    __u64 *record = bpf_ringbuf_reserve(&values, 8, 0);
    if (!record)
        return 0;
    *record = distance(ctx);
    bpf_ringbuf_submit(record, 0);
    return 1;
}
