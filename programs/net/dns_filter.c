/* Drops DNS queries for a blocked name, or for any name below it, in either case of letters.
 *
 *     BPFFilter(dns_filter.c)
 *
 * Block a name, in lower case, with `element.maps["blocked"]["ads.example"] = 0`. Whatever else
 * goes to port 53 and could hide a name is dropped too: TCP, a first fragment, a compressed name,
 * or any number of questions but one. */
#include "frame.h"

enum { DNS_PORT = 53, LONGEST_LABEL = 63, NAME_SIZE = 256 };

struct query {
    __be16 udp[4];
    __be16 id;
    __be16 flags;
    __be16 questions;
    __be16 records[3];
    __u8 name[]; /* labels, each after its length, up to an empty one */
};

/* A name, and how many queries it has stopped. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, char[NAME_SIZE]);
    __type(value, __u64);
} blocked SEC(".maps");

/* The name with a dot before each label. Zeros follow, so that each of its tails is a key. */
static char dotted[2 * NAME_SIZE];

/* Returns its length, or -1 unless a plain name ends within `size` bytes. */
static __always_inline int read_name(const __u8 *name, __u32 size, const void *end)
{
    __builtin_memset(dotted, 0, NAME_SIZE);
    for (__u32 i = 0, label = 0; i < NAME_SIZE - 1 && i < size; i++) {
        const __u8 *at = name + i;
        barrier_var(at);
        if ((void *)(at + 1) > end)
            break;
        __u8 byte = *at;
        if (i != label) {
            dotted[i] = byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
        } else if (byte && byte <= LONGEST_LABEL) {
            dotted[i] = '.';
            label += byte + 1;
        } else {
            return byte ? -1 : i;
        }
    }
    return -1;
}

SEC("bpffilter")
int dns_filter(struct bpffilter_md *ctx)
{
    struct frame frame;
    enum kind kind = parse(ctx, &frame);
    if (kind != IPV4)
        return filter_other(kind);
    if (frame.flow.destination_port != bpf_htons(DNS_PORT))
        return XDP_PASS;

    const struct query *query = frame.transport;
    if (frame.flow.protocol != IPPROTO_UDP || frame.fragment || frame.size < sizeof *query ||
        (void *)(query + 1) > ctx->data_end || query->questions != bpf_htons(1))
        return XDP_DROP;
    int length = read_name(query->name, frame.size - sizeof *query, ctx->data_end);
    for (int i = 0; i < length && i < NAME_SIZE; i++) {
        __u64 *drops = dotted[i] == '.' ? bpf_map_lookup_elem(&blocked, &dotted[i + 1]) : NULL;
        if (drops) {
            ++*drops;
            return XDP_DROP;
        }
    }
    return length < 0 ? XDP_DROP : XDP_PASS;
}
