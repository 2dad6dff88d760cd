/* For `interfaces`: a map of ENTRIES flows, and a record for each run. */
#include <unibpf/bpf.h>

struct flow {
    __u32 address;
    __u16 port;
    __u16 protocol;
};

struct totals {
    __u64 packets;
    __u64 bytes;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, ENTRIES);
    __type(key, struct flow);
    __type(value, struct totals);
} flows SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4 << 20);
} records SEC(".maps");

__u64 runs;

SEC("executable")
long scaled(void *ctx)
{
    __u64 number = ++runs;
    return bpf_ringbuf_output(&records, &number, sizeof(number), 0);
}
