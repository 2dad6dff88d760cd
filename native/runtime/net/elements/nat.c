/* IPRewriter and ICMPPingRewriter, which docs/nat.md describes. They look a packet's flow up, and
 * turn to the rule of its input only if it is unknown. */
#include "net/rewriting.h"

enum { BOTH_WAYS = 3, MOST_TRIES = 1024 };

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

/* ---- New flows ---- */

/* What is known of a packet once it has been looked up. */
struct match {
    struct ub_headers at;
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
    return ub_reversed(&id);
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

/* ---- Translating ---- */

/* Notes what the packet shows of its flow, and returns how long the flow may now be quiet. */
UB_INLINE uint64_t follow(const struct rewriter *self, struct ub_flow *flow, struct ub_headers at,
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
    const struct ub_tcp *tcp = at.transport;
    bool has_data = 4 * (at.ip->words + tcp->words) < ub_swap16(at.ip->length);
    flow->carried |= has_data ? way : 0;
    if (tcp->flags & (UB_FIN | UB_RST))
        flow->closed |= tcp->flags & UB_RST ? BOTH_WAYS : way;
    else if (tcp->flags & UB_SYN || has_data)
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
    union ub_flow_id to = ub_reversed(&flow->ids[!match->direction]);
    ub_rewrite(match->at, to);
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
        match->at = ub_headers_at(packet, packet->ip);
        match->readable = pings ? ub_read_echo(match->at, &match->id)
                                : ub_read_ports(match->at, UB_TCP_NEEDS, &match->id);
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

struct ub_flows *ub_flows_of(const struct ub_element *element)
{
    return element->class->start == start ? &((struct rewriter *)element->state)->flows : NULL;
}

const struct ub_element_class ub_nat_classes[] = {
    {"IPRewriter", sizeof(struct rewriter), start, rewrite_ports, sweep, report},
    {"ICMPPingRewriter", sizeof(struct rewriter), start, rewrite_pings, sweep, report},
    {0},
};
