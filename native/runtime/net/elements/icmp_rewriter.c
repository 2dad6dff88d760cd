/* ICMPRewriter: sends an ICMP error about a rewritten packet on to that packet's sender, by the
 * flows of the rewriters that it names. docs/nat.md describes it. */
#include "net/rewriting.h"

enum { MOST_MAPS = 16 };

struct errors {
    struct source {
        struct ub_flows *flows;
        int64_t first_output; /* to which the flow's own is added; negative for output 0 */
    } maps[MOST_MAPS + 1];
    uint32_t reject_output;
    bool annotates;
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct errors *self = element->state;
    const struct ub_pipeline *pipeline = element->pipeline;
    self->annotates = ub_number(element, "DST_ANNO");
    self->reject_output = 1;
    for (uint32_t i = 0; i < ub_min(ub_number(element, "COUNT"), MOST_MAPS); i++) {
        char map[] = {'M', (char)('a' + i), 0};
        char output[] = {'O', (char)('a' + i), 0};
        struct ub_flows *flows =
            ub_flows_of(&pipeline->elements[ub_number(element, map) % pipeline->count]);
        if (!flows)
            return ub_fail(error, "one of its MAPS is no rewriter");
        self->maps[i] = (struct source){flows, (int64_t)(uint32_t)ub_number(element, output) - 1};
        if (self->maps[i].first_output >= 0)
            self->reject_output = element->output_count;
    }
    return true;
}

/* Undoes the rewriting of the quoted packet, and sends the error on to where that came from. */
static void rewrite_quote(struct ub_packet *packet, struct ub_headers outer,
                          struct ub_headers quote, union ub_flow_id to, bool annotates)
{
    if (outer.ip->destination == quote.ip->source) {
        outer.ip->checksum = ub_mended(outer.ip->checksum, ub_change(quote.ip->source, to.source));
        outer.ip->destination = to.source;
        if (annotates)
            packet->destination = to.source;
    }
    struct ub_icmp *icmp = outer.transport;
    size_t size =
        (uint8_t *)quote.transport - (uint8_t *)quote.ip + ub_min(quote.size, UB_TCP_NEEDS);
    uint16_t without = ub_checksum(ub_sum(quote.ip, size, 0));
    ub_rewrite(quote, to);
    icmp->checksum = ub_mended(icmp->checksum, ub_sum(quote.ip, size, without));
}

UB_SWITCH(rewrite_error, element, packet)
{
    const struct errors *self = element->state;
    struct ub_headers outer = ub_headers_at(packet, packet->ip);
    const struct ub_icmp *icmp = outer.transport;
    if (outer.size < sizeof(*icmp) || outer.ip->protocol != UB_ICMP)
        return ub_drop(element, packet, "no ICMP header");
    if (!ub_is_icmp_error(icmp->type))
        return ub_reject(element, packet, self->reject_output, "not an ICMP error");
    struct ub_headers quote = ub_headers_at(packet, (uint8_t *)outer.transport + sizeof(*icmp));
    union ub_flow_id id;
    if (!(ub_read_ports(quote, UB_UDP_NEEDS, &id) ||
          (ub_read_echo(quote, &id) && !id.is_echo_reply)) ||
        quote.ip->version != 4)
        return ub_reject(element, packet, self->reject_output, "it quotes no flow");

    id = ub_reversed(&id);
    for (const struct source *map = self->maps; map->flows; map++) {
        enum ub_direction direction = UB_FORWARD;
        const struct ub_flow *flow =
            ub_flows_find(map->flows, &id, element->pipeline->now, &direction);
        if (flow) {
            rewrite_quote(packet, outer, quote, flow->ids[!direction], self->annotates);
            return map->first_output < 0 ? 0 : map->first_output + flow->outputs[direction];
        }
    }
    return ub_reject(element, packet, self->reject_output, "no such flow");
}

const struct ub_element_class ub_icmp_rewriter_classes[] = {
    {"ICMPRewriter", sizeof(struct errors), start, rewrite_error},
    {0},
};
