/* Structs whose padding is never written. Each program leaves ones where its struct will lie. */
#include "maps.h"

struct padded {
    __u8 first;
    __u64 second;
    __u16 third;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4);
    __type(key, struct padded);
    __type(value, struct padded);
} records SEC(".maps");

static __always_inline void soil(void *place)
{
    __builtin_memset(place, 0xff, sizeof(struct padded));
    asm volatile("" : : "r"(place) : "memory");
}

static __noinline void fill(struct padded *record)
{
    record->first = 1;
    record->second = 2;
    record->third = 3;
}

static __noinline long send(struct padded *record)
{
    return bpf_ringbuf_output(&ring, record, sizeof(*record), 0);
}

SEC("xdp") int in_place(struct xdp_md *ctx)
{
    struct padded record = {one, 2, 3};
    long error = bpf_ringbuf_output(&ring, &record, sizeof(record), 0);
    soil(&record);
    return error;
}

SEC("xdp") int filled_by_callee(struct xdp_md *ctx)
{
    struct padded record;
    fill(&record);
    long error = bpf_ringbuf_output(&ring, &record, sizeof(record), 0);
    soil(&record);
    return error;
}

SEC("xdp") int sent_by_callee(struct xdp_md *ctx)
{
    struct padded record;
    record.first = 1;
    record.second = 2;
    record.third = 3;
    long error = send(&record);
    soil(&record);
    return error;
}

SEC("xdp") int key_and_value(struct xdp_md *ctx)
{
    struct padded key = {.first = one, .second = 2, .third = 3}, value = {4, 5, 6 * one};
    struct padded *found = bpf_map_lookup_elem(&records, &key);
    int third = found ? found->third : bpf_map_update_elem(&records, &key, &value, 0);
    soil(&key);
    return third;
}
