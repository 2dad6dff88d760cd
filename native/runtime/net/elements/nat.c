/* IPRewriter, ICMPPingRewriter and ICMPRewriter, which docs/nat.md describes.
 *
 * The first two look a packet's flow up, and turn to the rule of its input only if it is unknown.
 * The third uses their flows for the packet that an ICMP error quotes. */
#include "net/element.h"
#include "net/flows.h"
#include "net/headers.h"

enum { FIN = 1, SYN = 2, RST = 4, BOTH_WAYS = 3 };
/* The bytes of each header that are needed, which end with its ports or its checksum. */
enum { TCP_NEEDS = 18, UDP_NEEDS = 8, ECHO_NEEDS = 6 };
enum { MOST_TRIES = 1024, MOST_MAPS = 16 };

struct tcp {
    uint8_t unread[12];
    uint8_t reserved : 4;
    uint8_t words : 4;
    uint8_t flags;
    uint16_t window;
    uint16_t checksum;
} UB_WIRE;

struct echo {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint16_t identifier;
} UB_WIRE;

/* One for each input, as unibpf/net/elements/nat.py packs it. */
struct rule {
    enum { DROP, PASS, MAP } action;
    uint32_t outputs[2];
    /* In host order. What is 0 stays as the packet has it. */
    uint32_t source, source_port, destination, destination_port;
    uint32_t choices; /* of the source's port or address, from that one on; 0 if it is fixed */
    uint32_t varies_address;
    enum { SAME_FIRST, RANDOM, IN_TURN } order;
    uint32_t turn_of; /* the first input with this pattern, which keeps the turn for all */
    uint32_t turn;
};

struct rewriter {
    struct ub_flows flows;
    struct rule *rules;
    bool annotates;
    uint64_t failures;
    struct {
        uint64_t tcp, tcp_done, tcp_no_data, udp, udp_streaming, ping;
    } timeouts;
};

/* ---- Reading and changing headers ---- */

/* A packet's own IP header, or one that it quotes, and the `size` bytes that follow the options. */
struct headers {
    struct ub_ip *ip;
    void *transport;
    size_t size;
};

/* Its size is 0 unless the IP header is whole and belongs to a first fragment. */
UB_INLINE struct headers headers_at(const struct ub_packet *packet, uint8_t *start)
{
    struct ub_ip *ip = (struct ub_ip *)start;
    if (!ub_has(packet, start, sizeof(*ip)) || ip->words < 5 || ub_fragment_offset(ip))
        return (struct headers){0};
    uint8_t *transport = start + ub_header_size(ip);
    return (struct headers){ip, transport, transport < packet->end ? packet->end - transport : 0};
}

/* In whole words, since the lookup would have to wait for smaller stores to settle. */
UB_INLINE union ub_flow_id id_of(uint32_t source, uint32_t destination, uint16_t source_port,
                                 uint16_t destination_port, uint8_t protocol, bool is_echo_reply)
{
    uint64_t kind = protocol | (uint32_t)is_echo_reply << 16;
    return (union ub_flow_id){
        .words = {source | (uint64_t)destination << 32,
                  source_port | (uint32_t)destination_port << 16 | kind << 32}};
}

UB_INLINE bool read_ports(struct headers at, size_t tcp_needs, union ub_flow_id *id)
{
    const struct ub_udp *ports = at.transport;
    if (!at.size)
        return false;
    /* Sums, since a branch on the protocol cannot be predicted. */
    size_t needs =
        (at.ip->protocol == UB_TCP) * tcp_needs + (at.ip->protocol == UB_UDP) * (size_t)UDP_NEEDS;
    if (!needs || at.size < needs)
        return false;
    *id = id_of(at.ip->source, at.ip->destination, ports->source, ports->destination,
                at.ip->protocol, false);
    return true;
}

UB_INLINE bool read_echo(struct headers at, union ub_flow_id *id)
{
    const struct echo *echo = at.transport;
    if (at.size < ECHO_NEEDS || at.ip->protocol != UB_ICMP ||
        (echo->type != UB_ECHO && echo->type != UB_ECHO_REPLY))
        return false;
    *id = id_of(at.ip->source, at.ip->destination, echo->identifier, echo->identifier, UB_ICMP,
                echo->type == UB_ECHO_REPLY);
    return true;
}

/* The id of a packet that answers this one. */
UB_INLINE union ub_flow_id reversed(const union ub_flow_id *id)
{
    return id_of(id->destination, id->source, id->destination_port, id->source_port, id->protocol,
                 id->protocol == UB_ICMP && !id->is_echo_reply);
}

/* What to add to a checksum's sum when a field changes, as in RFC 1624. */
UB_INLINE uint64_t change(uint32_t before, uint32_t after)
{
    return (uint64_t)~before + after;
}

UB_INLINE uint16_t mended(uint16_t checksum, uint64_t changes)
{
    return ub_checksum((uint16_t)~checksum + changes);
}

/* Zero has two forms. To UDP the first means that there is no checksum, and for an ICMP message
 * that is all zeros only the second is right. */
UB_INLINE uint16_t never_zero(uint16_t checksum)
{
    return checksum ? checksum : UINT16_MAX;
}

/* The headers must be those that an id of this protocol was read from. */
UB_INLINE void rewrite(struct headers at, union ub_flow_id to)
{
    uint64_t changes =
        change(at.ip->source, to.source) + change(at.ip->destination, to.destination);
    at.ip->source = to.source;
    at.ip->destination = to.destination;
    at.ip->checksum = mended(at.ip->checksum, changes);
    if (to.protocol == UB_ICMP) {
        struct echo *echo = at.transport;
        echo->checksum =
            never_zero(mended(echo->checksum, change(echo->identifier, to.source_port)));
        echo->identifier = to.source_port;
        return;
    }
    struct ub_udp *udp = at.transport;
    struct tcp *tcp = at.transport;
    changes += change(udp->source, to.source_port) + change(udp->destination, to.destination_port);
    udp->source = to.source_port;
    udp->destination = to.destination_port;
    if (to.protocol == UB_UDP && udp->checksum)
        udp->checksum = never_zero(mended(udp->checksum, changes));
    else if (to.protocol == UB_TCP && at.size >= TCP_NEEDS)
        tcp->checksum = mended(tcp->checksum, changes);
}

/* ---- New flows ---- */

/* What is known of a packet once it has been looked up. */
struct match {
    struct headers at;
    union ub_flow_id id;
    struct ub_flow *flow;
    enum ub_direction direction;
    bool readable;
};

/* The id that replies have if the rule's choice is this one. */
static union ub_flow_id reply_id(const struct rule *rule, union ub_flow_id id, uint32_t choice)
{
    if (rule->source)
        id.source = __builtin_bswap32(rule->source + (rule->varies_address ? choice : 0));
    if (rule->source_port)
        id.source_port = ub_swap16(rule->source_port + (rule->varies_address ? 0 : choice));
    if (rule->destination)
        id.destination = __builtin_bswap32(rule->destination);
    if (rule->destination_port)
        id.destination_port = ub_swap16(rule->destination_port);
    if (id.protocol == UB_ICMP)
        id.destination_port = id.source_port;
    return reversed(&id);
}

/* Fills in the second id, and returns whether it is free. */
static bool try_choice(struct ub_element *element, const struct rule *rule, union ub_flow_id ids[2],
                       uint32_t choice)
{
    struct rewriter *self = element->state;
    enum ub_direction direction = UB_FORWARD;
    ids[UB_REPLY] = reply_id(rule, ids[UB_FORWARD], choice);
    return !ub_flows_find(&self->flows, &ids[UB_REPLY], element->pipeline->now, &direction);
}

static bool choose(struct ub_element *element, const struct rule *rule, union ub_flow_id ids[2])
{
    struct rewriter *self = element->state;
    if (!rule->choices)
        return try_choice(element, rule, ids, 0);
    uint32_t same = ub_swap16(ids[UB_FORWARD].source_port) - rule->source_port;
    if (rule->order == SAME_FIRST && !rule->varies_address && same < rule->choices &&
        try_choice(element, rule, ids, same))
        return true;

    /* A prime stride comes to each choice once, and does not linger in a run that is taken. */
    uint64_t stride = rule->order == IN_TURN ? 1 : 4294967291;
    uint32_t *turn = &self->rules[rule->turn_of].turn;
    if (rule->order != IN_TURN)
        *turn = unibpf_port_random() % rule->choices;
    for (uint32_t tries = ub_min(rule->choices, MOST_TRIES); tries; tries--) {
        uint32_t choice = *turn;
        *turn = (choice + stride) % rule->choices;
        if (try_choice(element, rule, ids, choice))
            return true;
    }
    return false;
}

static const struct rule *rule_for(const struct ub_element *element, const struct ub_packet *packet)
{
    const struct rewriter *self = element->state;
    return &self->rules[element->input_count > 1 ? packet->port : 0];
}

static uint32_t pass_or_drop(struct ub_element *element, struct ub_packet *packet,
                             const char *reason)
{
    const struct rule *rule = rule_for(element, packet);
    return rule->action == PASS ? rule->outputs[UB_FORWARD] : ub_drop(element, packet, reason);
}

/* Gives the match its flow, or says why the packet starts none. */
static __attribute__((noinline)) bool open_flow(struct ub_element *element, const struct rule *rule,
                                                struct match *match, const char **reason)
{
    struct rewriter *self = element->state;
    uint64_t now = element->pipeline->now;
    *reason = "no such flow";
    if (rule->action != MAP || match->id.is_echo_reply)
        return false;
    union ub_flow_id ids[2] = {match->id};
    bool chosen = choose(element, rule, ids);
    match->flow = chosen ? ub_flows_add(&self->flows, ids) : NULL;
    if (!match->flow) {
        *reason = chosen ? "the table is full" : "no free port";
        self->failures++;
        return false;
    }
    match->direction = UB_FORWARD;
    match->flow->outputs[UB_FORWARD] = rule->outputs[UB_FORWARD];
    match->flow->outputs[UB_REPLY] = rule->outputs[UB_REPLY];
    element->due = ub_min(element->due, now + UB_SECOND);
    return true;
}

/* ---- IPRewriter and ICMPPingRewriter ---- */

/* Notes what the packet shows of its flow, and returns how long the flow may now be quiet. */
UB_INLINE uint64_t follow(const struct rewriter *self, struct ub_flow *flow, struct headers at,
                          enum ub_direction direction)
{
    uint8_t way = 1 << direction;
    if (at.ip->protocol == UB_ICMP)
        return self->timeouts.ping;
    if (at.ip->protocol == UB_UDP) {
        flow->carried |= way;
        flow->packets += flow->packets < 3;
        bool streams = flow->carried == BOTH_WAYS && flow->packets == 3;
        return streams ? self->timeouts.udp_streaming : self->timeouts.udp;
    }
    const struct tcp *tcp = at.transport;
    bool has_data = 4 * (at.ip->words + tcp->words) < ub_swap16(at.ip->length);
    flow->carried |= has_data ? way : 0;
    if (tcp->flags & (FIN | RST))
        flow->closed |= tcp->flags & RST ? BOTH_WAYS : way;
    else if (tcp->flags & SYN || has_data)
        flow->closed &= ~way;
    if (flow->closed == BOTH_WAYS)
        return self->timeouts.tcp_done;
    return flow->carried == BOTH_WAYS ? self->timeouts.tcp : self->timeouts.tcp_no_data;
}

UB_INLINE uint32_t translate(struct ub_element *element, struct ub_packet *packet,
                             struct match *match)
{
    struct rewriter *self = element->state;
    const char *reason = NULL;
    match->flow =
        ub_flows_find(&self->flows, &match->id, element->pipeline->now, &match->direction);
    if (!match->flow && !open_flow(element, rule_for(element, packet), match, &reason))
        return pass_or_drop(element, packet, reason);
    struct ub_flow *flow = match->flow;
    flow->expires = element->pipeline->now + follow(self, flow, match->at, match->direction);
    union ub_flow_id to = reversed(&flow->ids[!match->direction]);
    rewrite(match->at, to);
    if (self->annotates)
        packet->destination = to.destination;
    return flow->outputs[match->direction];
}

/* All headers are read first, so that the processor fetches the batch's flows together. */
UB_INLINE void translate_batch(struct ub_element *element, uint64_t batch, bool pings)
{
    struct rewriter *self = element->state;
    const struct ub_pipeline *pipeline = element->pipeline;
    struct match matches[UB_BATCH];
    uint32_t ahead[UB_BATCH];
    size_t count = 0;
    for (uint64_t rest = batch; rest; rest &= rest - 1) {
        const struct ub_packet *packet = pipeline->slots[__builtin_ctzll(rest)];
        struct match *match = &matches[__builtin_ctzll(rest)];
        match->at = headers_at(packet, packet->ip);
        match->readable =
            pings ? read_echo(match->at, &match->id) : read_ports(match->at, TCP_NEEDS, &match->id);
        if (match->readable)
            ahead[count++] = ub_flows_fetch_bucket(&self->flows, &match->id);
    }
    for (size_t i = 0; i < count; i++)
        ahead[i] = ub_flows_fetch_node(&self->flows, ahead[i]);
    for (size_t i = 0; i < count; i++)
        ub_flows_fetch_flow(&self->flows, ahead[i]);
    const char *unreadable = pings ? "not a ping" : "no TCP or UDP header";
    for (uint64_t rest = batch; rest; rest &= rest - 1) {
        struct ub_packet *packet = pipeline->slots[__builtin_ctzll(rest)];
        struct match *match = &matches[__builtin_ctzll(rest)];
        uint32_t port = match->readable ? translate(element, packet, match)
                                        : pass_or_drop(element, packet, unreadable);
        if (port != UB_TAKEN)
            ub_route(element, port, rest & -rest);
    }
}

static void rewrite_ports(struct ub_element *element, uint64_t batch)
{
    translate_batch(element, batch, false);
}

static void rewrite_pings(struct ub_element *element, uint64_t batch)
{
    translate_batch(element, batch, true);
}

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct rewriter *self = element->state;
    struct ub_span rules = ub_setting(element, "RULES");
    self->rules = (struct rule *)rules.start; /* the pipeline owns its bundle */
    self->annotates = ub_number(element, "DST_ANNO");
    bool valid = rules.size && rules.size == element->input_count * sizeof(struct rule) &&
                 ub_setting_copy(element, "TIMEOUTS", &self->timeouts, sizeof(self->timeouts));
    for (uint32_t i = 0; valid && i < element->input_count; i++)
        valid = self->rules[i].turn_of <= i;
    return valid
               ? ub_flows_init(&self->flows, ub_number(element, "MAPPING_CAPACITY"), element, error)
               : ub_fail(error, "its rules are malformed");
}

static uint64_t sweep(struct ub_element *element)
{
    struct rewriter *self = element->state;
    return ub_flows_sweep(&self->flows, element->pipeline->now);
}

static void report(const struct ub_element *element, struct ub_text *text)
{
    const struct rewriter *self = element->state;
    ub_print(text, "%u table_size\n%u capacity\n%lu mapping_failures\n", self->flows.count,
             self->flows.capacity, self->failures);
}

/* ---- ICMPRewriter ---- */

struct errors {
    struct source {
        struct rewriter *rewriter;
        int64_t first_output; /* to which the flow's own is added; negative for output 0 */
    } maps[MOST_MAPS + 1];
    uint32_t reject_output;
    bool annotates;
};

static bool start_errors(struct ub_element *element, struct ub_text *error)
{
    struct errors *self = element->state;
    const struct ub_pipeline *pipeline = element->pipeline;
    self->annotates = ub_number(element, "DST_ANNO");
    self->reject_output = 1;
    for (uint32_t i = 0; i < ub_min(ub_number(element, "COUNT"), MOST_MAPS); i++) {
        char map[] = {'M', (char)('a' + i), 0};
        char output[] = {'O', (char)('a' + i), 0};
        const struct ub_element *other =
            &pipeline->elements[ub_number(element, map) % pipeline->count];
        if (other->class->start != start)
            return ub_fail(error, "one of its MAPS is no rewriter");
        self->maps[i] =
            (struct source){other->state, (int64_t)(uint32_t)ub_number(element, output) - 1};
        if (self->maps[i].first_output >= 0)
            self->reject_output = element->output_count;
    }
    return true;
}

/* Undoes the rewriting of the quoted packet, and sends the error on to where that came from. */
static void rewrite_quote(struct ub_packet *packet, struct headers outer, struct headers quote,
                          union ub_flow_id to, bool annotates)
{
    if (outer.ip->destination == quote.ip->source) {
        outer.ip->checksum = mended(outer.ip->checksum, change(quote.ip->source, to.source));
        outer.ip->destination = to.source;
        if (annotates)
            packet->destination = to.source;
    }
    struct ub_icmp *icmp = outer.transport;
    size_t size = (uint8_t *)quote.transport - (uint8_t *)quote.ip + ub_min(quote.size, TCP_NEEDS);
    uint16_t without = ub_checksum(ub_sum(quote.ip, size, 0));
    rewrite(quote, to);
    icmp->checksum = mended(icmp->checksum, ub_sum(quote.ip, size, without));
}

UB_SWITCH(rewrite_error, element, packet)
{
    const struct errors *self = element->state;
    struct headers outer = headers_at(packet, packet->ip);
    const struct ub_icmp *icmp = outer.transport;
    if (outer.size < sizeof(*icmp) || outer.ip->protocol != UB_ICMP)
        return ub_drop(element, packet, "no ICMP header");
    if (!ub_is_icmp_error(icmp->type))
        return ub_reject(element, packet, self->reject_output, "not an ICMP error");
    struct headers quote = headers_at(packet, (uint8_t *)outer.transport + sizeof(*icmp));
    union ub_flow_id id;
    if (!(read_ports(quote, UDP_NEEDS, &id) || (read_echo(quote, &id) && !id.is_echo_reply)) ||
        quote.ip->version != 4)
        return ub_reject(element, packet, self->reject_output, "it quotes no flow");

    id = reversed(&id);
    for (const struct source *map = self->maps; map->rewriter; map++) {
        enum ub_direction direction = UB_FORWARD;
        const struct ub_flow *flow =
            ub_flows_find(&map->rewriter->flows, &id, element->pipeline->now, &direction);
        if (flow) {
            rewrite_quote(packet, outer, quote, flow->ids[!direction], self->annotates);
            return map->first_output < 0 ? 0 : map->first_output + flow->outputs[direction];
        }
    }
    return ub_reject(element, packet, self->reject_output, "no such flow");
}

const struct ub_element_class ub_nat_classes[] = {
    {"IPRewriter", sizeof(struct rewriter), start, rewrite_ports, sweep, report},
    {"ICMPPingRewriter", sizeof(struct rewriter), start, rewrite_pings, sweep, report},
    {"ICMPRewriter", sizeof(struct errors), start_errors, rewrite_error},
    {0},
};
