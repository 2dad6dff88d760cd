/* Finds heavy flows with a count-min sketch, whose rows are indexed by seeded xxHash32 steps. */
#include "../maps.h"
#include "../packet.h"

enum { ROWS = 4, COLUMNS = 1024 };

struct row {
    __u32 counts[COLUMNS];
};

MAP(sketch, BPF_MAP_TYPE_PERCPU_ARRAY, ROWS, __u32, struct row);

const volatile __u32 threshold = 12;

static __noinline __u32 digest(const struct flow *flow, __u32 seed)
{
    __u32 words[4] = {flow->source, flow->destination,
                      (__u32)flow->source_port << 16 | flow->destination_port, flow->protocol};
    __u32 hash = seed + 374761393 + sizeof(words);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        hash += words[i] * 3266489917U;
        hash = (hash << 17 | hash >> 15) * 668265263;
    }
    hash = (hash ^ hash >> 15) * 2246822519U;
    hash = (hash ^ hash >> 13) * 3266489917U;
    return hash ^ hash >> 16;
}

static __noinline __u32 add_to_row(const struct flow *flow, __u32 number)
{
    struct row *row = bpf_map_lookup_elem(&sketch, &number);
    return row ? ++row->counts[digest(flow, number) % COLUMNS] : 0;
}

SEC("xdp")
int heavy_hitters(struct xdp_md *ctx)
{
    struct packet packet;
    struct flow flow;
    if (!find_flow(ctx, &packet, &flow))
        return XDP_PASS;
    __u32 least = ~0U;
    for (__u32 row = 0; row < ROWS; row++) {
        __u32 estimate = add_to_row(&flow, row);
        if (estimate < least)
            least = estimate;
    }
    return least > threshold ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
