/* A NAT for TCP, UDP and pings. Frames from inside come to input 0 and leave by output 0, from
 * `address`. Their answers come to input 1 and leave by output 1.
 *
 *     BPFClassifier(nat.c, SET address=0xc0000201)
 *
 * Each flow has a port of its own until it times out, and only its peer can answer. All else is
 * dropped, ICMP errors and fragments too. Ethernet addresses are left as they are. */
#include "frame.h"

#define SECOND 1000000000ULL

enum { OUT, IN };
enum { FIRST_PORT = 49152, PORTS = 16384, TRIES = 256 };
enum { ECHO_REPLY = 0, ECHO = 8, FIN = 1, SYN = 2, RST = 4 };
enum state { NEW, ANSWERED, CLOSING };

const volatile __u32 address = 0xc0000201; /* 192.0.2.1 */
const volatile __u32 timeout = 300;        /* in seconds */
const volatile __u32 tcp_timeout = 7440;   /* for a connection that is answered and not closing */

__u32 next_slot;
__u64 no_free_port; /* packets dropped for that */

struct binding {
    struct flow flow; /* as it is inside */
    __u64 expires;
    enum state state;
};

/* By slot: the port outside, less FIRST_PORT. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PORTS);
    __type(key, __u32);
    __type(value, struct binding);
} bindings SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, PORTS);
    __type(key, struct flow);
    __type(value, __u32);
} slots SEC(".maps");

static __always_inline int same(const struct flow *a, const struct flow *b)
{
    return a->source == b->source && a->destination == b->destination &&
           a->source_port == b->source_port && a->destination_port == b->destination_port &&
           a->protocol == b->protocol;
}

/* A copy of the two maps is not taken in one instant, so on a standby they may disagree. */
static __always_inline __u32 slot_of(const struct flow *flow)
{
    __u32 *known = bpf_map_lookup_elem(&slots, flow);
    if (!known)
        return PORTS;
    __u32 slot = *known;
    struct binding *binding = bpf_map_lookup_elem(&bindings, &slot);
    return binding && same(&binding->flow, flow) ? slot : PORTS;
}

/* Gives the flow's slot, or PORTS if it has none and none is found. */
static __always_inline __u32 slot_for(const struct flow *flow, __u64 now)
{
    __u32 own = slot_of(flow);
    if (own < PORTS)
        return own;
    for (int i = 0; i < TRIES; i++) {
        /* A long, odd stride comes to every slot, and soon gets past a run of old flows. */
        __u32 slot = next_slot % PORTS;
        next_slot += 10127;
        struct binding *binding = bpf_map_lookup_elem(&bindings, &slot);
        if (!binding || binding->expires > now)
            continue;
        __u32 *former = bpf_map_lookup_elem(&slots, &binding->flow);
        if (former && *former == slot)
            bpf_map_delete_elem(&slots, &binding->flow);
        *binding = (struct binding){*flow};
        return bpf_map_update_elem(&slots, flow, &slot, BPF_ANY) ? PORTS : slot;
    }
    no_free_port++;
    return PORTS;
}

static __always_inline int answers(const struct flow *answer, const struct flow *flow)
{
    return answer->protocol == flow->protocol && answer->source == flow->destination &&
           answer->source_port == flow->destination_port;
}

static __always_inline void refresh(struct binding *binding, int way, __u8 flags, __u64 now)
{
    if (flags & (FIN | RST))
        binding->state = CLOSING;
    else if (way == OUT && (flags & SYN || binding->expires <= now))
        binding->state = NEW;
    else if (way == IN && binding->state == NEW)
        binding->state = ANSWERED;
    int lasting = binding->flow.protocol == IPPROTO_TCP && binding->state == ANSWERED;
    binding->expires = now + (lasting ? tcp_timeout : timeout) * SECOND;
}

/* Mends a checksum after a field has changed, as in RFC 1624. */
static __always_inline __u16 mend(__u16 checksum, __u32 before, __u32 after)
{
    __u64 sum = (__u64)(__u16)~checksum + ~before + after;
    sum = (sum >> 16) + (__u16)sum;
    sum = (sum >> 16) + (__u16)sum;
    return ~((sum >> 16) + sum);
}

/* Changes the packet's inside end: its source on the way out, and its destination on the way in. */
static __always_inline int translate(struct frame *frame, int way, __be32 host, __be16 *port,
                                     __be16 new_port, __u16 *checksum)
{
    __be32 *field = way == OUT ? &frame->ip->saddr : &frame->ip->daddr;
    __u32 protocol = frame->flow.protocol;
    if (*checksum || protocol != IPPROTO_UDP) { /* UDP may go without one */
        __u16 sum = mend(*checksum, *port, new_port);
        sum = protocol == IPPROTO_ICMP ? sum : mend(sum, *field, host);
        *checksum = sum || protocol == IPPROTO_TCP ? sum : 0xffff;
    }
    frame->ip->check = mend(frame->ip->check, *field, host);
    *field = host;
    *port = new_port;
    return way;
}

SEC("bpffilter")
int nat(struct bpffilter_md *ctx)
{
    struct frame frame;
    if (parse(ctx, &frame) != IPV4 || frame.fragment || frame.size < 8 ||
        frame.transport + 8 > ctx->data_end)
        return NO_OUTPUT;

    struct flow *flow = &frame.flow;
    int way = ctx->port ? IN : OUT;
    __u8 *bytes = frame.transport;
    __u16 *words = frame.transport;
    __be16 *port = way == OUT ? &words[0] : &words[1];
    __u16 *checksum = &words[3];
    __u8 flags = 0;
    if (flow->protocol == IPPROTO_TCP && frame.transport + 20 <= ctx->data_end) {
        checksum = &words[8];
        flags = bytes[13];
    } else if (flow->protocol == IPPROTO_ICMP && bytes[0] == (way == OUT ? ECHO : ECHO_REPLY)) {
        checksum = &words[1];
        port = &words[2]; /* a ping's identifier stands in for it */
    } else if (flow->protocol != IPPROTO_UDP) {
        return NO_OUTPUT;
    }

    __u64 now = bpf_ktime_get_tai_ns(); /* the date, so that a standby agrees on what expires */
    __be32 outside = bpf_htonl(address);
    if (way == OUT)
        flow->source_port = *port;
    __u32 slot = way == OUT ? slot_for(flow, now) : bpf_ntohs(*port) - FIRST_PORT;
    struct binding *binding = bpf_map_lookup_elem(&bindings, &slot);
    if (!binding)
        return NO_OUTPUT;
    const struct flow *inside = &binding->flow;
    if (way == IN &&
        (binding->expires <= now || flow->destination != outside || !answers(flow, inside)))
        return NO_OUTPUT;
    refresh(binding, way, flags, now);
    if (way == OUT)
        return translate(&frame, OUT, outside, port, bpf_htons(FIRST_PORT + slot), checksum);
    return translate(&frame, IN, inside->source, port, inside->source_port, checksum);
}
