/* Submits a ring buffer's record at an offset of its choice, as in CVE-2021-4204. */
#include "distance.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} ring SEC(".maps");

SEC("executable")
__u64 shifted_record(struct executable_md *ctx)
{
    char *record = bpf_ringbuf_reserve(&ring, 8, 0);
    if (record)
        bpf_ringbuf_submit(record + distance(ctx), 0);
    return 0;
}
