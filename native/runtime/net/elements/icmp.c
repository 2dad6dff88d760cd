/* ICMPError turns a packet into the error about it, where RFC 1812 allows one. ICMPPingResponder
 * turns an echo request into its reply. */
#include "net/element.h"
#include "net/headers.h"

enum { ERROR_TTL = 200, REPLY_TTL = 255, AT_POINTER = 0 };

struct reporter {
    uint32_t source;
    uint8_t type;
    uint8_t code;
    uint16_t path_mtu;
    uint32_t longest;
    bool marks;
    struct ub_span broadcasts;
    uint16_t *id; /* of the last error; all share the first one's, as they may share a source */
    uint16_t own_id;
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct reporter *self = element->state;
    const struct ub_element *first = element->pipeline->elements;
    while (first->class != element->class)
        first++;
    *self = (struct reporter){.type = ub_number(element, "TYPE"),
                              .code = ub_number(element, "CODE"),
                              .path_mtu = ub_number(element, "PMTU"),
                              .longest = ub_number(element, "MTU"),
                              .marks = ub_number(element, "SET_FIX_ANNO"),
                              .broadcasts = ub_setting(element, "BADADDRS"),
                              .id = &((struct reporter *)first->state)->own_id};
    ub_setting_copy(element, "SRC", &self->source, sizeof(self->source));
    return true;
}

static bool is_one_host(const struct reporter *self, uint32_t address)
{
    return address != UINT32_MAX && !ub_is_multicast(address) &&
           !ub_is_among(address, self->broadcasts);
}

/* Why the packet must not cause an error, or NULL. */
static const char *exemption(const struct reporter *self, const struct ub_packet *packet,
                             const struct ub_ip *ip)
{
    const struct ub_icmp *icmp = ub_transport_of(packet, offsetof(struct ub_icmp, detail));
    uint8_t network = ip->source;
    if (ub_fragment_offset(ip))
        return "a later fragment";
    if (ip->protocol == UB_ICMP && (!icmp || ub_is_icmp_error(icmp->type)))
        return "an ICMP error";
    if (packet->flags & UB_BROADCAST || !is_one_host(self, ip->destination))
        return "broadcast";
    if (!is_one_host(self, ip->source) || network == 0 || network == 127 || network >= 240)
        return "bad source";
    return NULL;
}

/* One whose pointer is sound, or NULL. */
static const uint8_t *source_route_of(const struct ub_ip *ip)
{
    struct ub_options options = {ip};
    for (const uint8_t *option = NULL; (option = ub_next_option(&options));)
        if (ub_is_source_route(option) && option[1] > 2 && option[2] && option[2] % 4 == 0 &&
            option[2] <= option[1] + 1)
            return option;
    return NULL;
}

/* The hops so far, backwards. With the end of the options, that is as many bytes as its pointer. */
static void write_way_back(uint8_t *option, const uint8_t *route)
{
    uint8_t size = route[2] - 1;
    memcpy(option, (uint8_t[]){route[0], size, 4}, 3);
    for (uint32_t at = 3; at < size; at += 4)
        memcpy(option + at, route + size - 1 - at, 4);
    option[size] = UB_END_OF_OPTIONS;
}

static bool points_at_problem(const struct reporter *self)
{
    return self->type == UB_PARAMETER_PROBLEM && self->code == AT_POINTER;
}

static uint32_t detail_of(const struct reporter *self, const struct ub_packet *packet)
{
    if (self->type == UB_UNREACHABLE && self->code == UB_NEEDS_FRAGMENTING)
        return __builtin_bswap32(self->path_mtu);
    if (self->type == UB_REDIRECT)
        return packet->destination;
    return points_at_problem(self) ? packet->problem : 0;
}

/* `route` may be NULL. Returns NULL if no buffer is free. */
static struct ub_packet *make_error(const struct ub_element *element, const struct ub_packet *cause,
                                    const uint8_t *route)
{
    const struct reporter *self = element->state;
    size_t header_size = sizeof(struct ub_ip) + (route ? route[2] : 0);
    size_t headers = header_size + sizeof(struct ub_icmp);
    size_t quoted = ub_min(cause->end - cause->ip, self->longest - ub_min(self->longest, headers));
    struct ub_packet *packet = ub_packet_new(&element->pipeline->pool, headers + quoted);
    if (!packet)
        return NULL;
    packet->ip = packet->data;
    packet->destination = ((const struct ub_ip *)cause->ip)->source;
    packet->flags = self->marks ? UB_FIX_SOURCE : 0;
    packet->ns = element->pipeline->epoch + element->pipeline->now;
    packet->laps = cause->laps;

    struct ub_ip *ip = (struct ub_ip *)packet->ip;
    *ip = (struct ub_ip){.words = header_size / 4,
                         .version = 4,
                         .length = ub_swap16(ub_length(packet)),
                         .id = ub_swap16(++*self->id),
                         .ttl = ERROR_TTL,
                         .protocol = UB_ICMP,
                         .source = self->source,
                         .destination = packet->destination};
    if (route)
        write_way_back((uint8_t *)(ip + 1), route);
    ub_set_ip_checksum(ip);

    struct ub_icmp *icmp = (struct ub_icmp *)(packet->ip + header_size);
    *icmp = (struct ub_icmp){self->type, self->code, .detail = detail_of(self, cause)};
    memcpy(icmp + 1, cause->ip, quoted);
    icmp->checksum = ub_checksum(ub_sum(icmp, sizeof(*icmp) + quoted, 0));
    return packet;
}

UB_ELEMENT(report_error, element, packet)
{
    const struct reporter *self = element->state;
    const struct ub_ip *ip = ub_whole_ip_of(packet);
    const char *reason = ip ? exemption(self, packet, ip) : UB_NO_IP;
    if (reason)
        return ub_drop(element, packet, reason);
    const uint8_t *route = source_route_of(ip);
    if (route && self->type == UB_REDIRECT)
        return ub_drop(element, packet, "has a source route");
    const uint8_t *problem = packet->ip + packet->problem;
    if (route && points_at_problem(self) && route <= problem && problem < route + route[1])
        route = NULL;
    struct ub_packet *error = make_error(element, packet, route);
    if (!error)
        return ub_drop(element, packet, UB_NO_BUFFER);
    ub_send(element, 0, error);
    return ub_consume(element, packet);
}

static bool is_all_zero(const uint8_t *from, const uint8_t *to)
{
    while (from < to && !*from)
        from++;
    return from == to;
}

UB_ELEMENT(answer_ping, element, packet)
{
    struct ub_ip *ip = ub_ip_of(packet);
    struct ub_icmp *icmp = ub_transport_of(packet, sizeof(*icmp));
    if (!ip || !icmp || ip->protocol != UB_ICMP || icmp->type != UB_ECHO)
        return ub_reject(element, packet, 1, "not an echo request");
    if (ub_is_fragment(ip))
        return ub_reject(element, packet, 1, "fragment");
    packet->destination = ip->source;
    packet->ns = element->pipeline->epoch + element->pipeline->now;
    packet->paint = 0;

    ip->source = ip->destination;
    ip->destination = packet->destination;
    ip->checksum = ub_adjust(ub_adjust(ip->checksum, ip->fragment, 0), ip->ttl, REPLY_TTL);
    ip->fragment = 0;
    ip->ttl = REPLY_TTL;

    icmp->checksum = ub_adjust(icmp->checksum, icmp->type | icmp->code << 8, 0);
    icmp->type = UB_ECHO_REPLY;
    icmp->code = 0;
    if (is_all_zero((uint8_t *)icmp, packet->end)) /* the one sum that adjusting gets wrong */
        icmp->checksum = UINT16_MAX;
    return 0;
}

const struct ub_element_class ub_icmp_classes[] = {
    {"ICMPError", sizeof(struct reporter), start, report_error},
    {"ICMPPingResponder", .handle = answer_ping},
    {0},
};
