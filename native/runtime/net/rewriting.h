/* What the rewriters share: reading a flow's id from headers, and changing them to another's. */
#pragma once

#include "element.h"
#include "flows.h"
#include "headers.h"

/* NULL unless it is an IPRewriter or an ICMPPingRewriter. */
struct ub_flows *ub_flows_of(const struct ub_element *element);

/* The bytes of each header that are needed, which end with its ports or its checksum. */
enum { UB_TCP_NEEDS = 18, UB_UDP_NEEDS = 8, UB_ECHO_NEEDS = 6 };

struct ub_tcp {
    uint8_t unread[12];
    uint8_t reserved : 4;
    uint8_t words : 4;
    uint8_t flags;
    uint16_t window;
    uint16_t checksum;
} UB_WIRE;

struct ub_echo {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint16_t identifier;
} UB_WIRE;

/* A packet's own IP header, or one that it quotes, and the `size` bytes that follow the options. */
struct ub_headers {
    struct ub_ip *ip;
    void *transport;
    size_t size;
};

/* Its size is 0 unless the IP header is whole and belongs to a first fragment. */
UB_INLINE struct ub_headers ub_headers_at(const struct ub_packet *packet, uint8_t *start)
{
    struct ub_ip *ip = (struct ub_ip *)start;
    if (!ub_has(packet, start, sizeof(*ip)) || ip->words < 5 || ub_fragment_offset(ip))
        return (struct ub_headers){0};
    uint8_t *transport = start + ub_header_size(ip);
    return (struct ub_headers){ip, transport,
                               transport < packet->end ? packet->end - transport : 0};
}

/* In whole words, since the lookup would have to wait for smaller stores to settle. */
UB_INLINE union ub_flow_id ub_flow_id_of(uint32_t source, uint32_t destination,
                                         uint16_t source_port, uint16_t destination_port,
                                         uint8_t protocol, bool is_echo_reply)
{
    uint64_t kind = protocol | (uint32_t)is_echo_reply << 16;
    return (union ub_flow_id){
        .words = {source | (uint64_t)destination << 32,
                  source_port | (uint32_t)destination_port << 16 | kind << 32}};
}

UB_INLINE bool ub_read_ports(struct ub_headers at, size_t tcp_needs, union ub_flow_id *id)
{
    const struct ub_udp *ports = at.transport;
    if (!at.size)
        return false;
    /* Sums, since a branch on the protocol cannot be predicted. */
    size_t needs = (at.ip->protocol == UB_TCP) * tcp_needs +
                   (at.ip->protocol == UB_UDP) * (size_t)UB_UDP_NEEDS;
    if (!needs || at.size < needs)
        return false;
    *id = ub_flow_id_of(at.ip->source, at.ip->destination, ports->source, ports->destination,
                        at.ip->protocol, false);
    return true;
}

UB_INLINE bool ub_read_echo(struct ub_headers at, union ub_flow_id *id)
{
    const struct ub_echo *echo = at.transport;
    if (at.size < UB_ECHO_NEEDS || at.ip->protocol != UB_ICMP ||
        (echo->type != UB_ECHO && echo->type != UB_ECHO_REPLY))
        return false;
    *id = ub_flow_id_of(at.ip->source, at.ip->destination, echo->identifier, echo->identifier,
                        UB_ICMP, echo->type == UB_ECHO_REPLY);
    return true;
}

/* The id of a packet that answers this one. */
UB_INLINE union ub_flow_id ub_reversed(const union ub_flow_id *id)
{
    return ub_flow_id_of(id->destination, id->source, id->destination_port, id->source_port,
                         id->protocol, id->protocol == UB_ICMP && !id->is_echo_reply);
}

/* What to add to a checksum's sum when a field changes, as in RFC 1624. */
UB_INLINE uint64_t ub_change(uint32_t before, uint32_t after)
{
    return (uint64_t)~before + after;
}

UB_INLINE uint16_t ub_mended(uint16_t checksum, uint64_t changes)
{
    return ub_checksum((uint16_t)~checksum + changes);
}

/* Zero has two forms. To UDP the first means that there is no checksum, and for an ICMP message
 * that is all zeros only the second is right. */
UB_INLINE uint16_t ub_never_zero(uint16_t checksum)
{
    return checksum ? checksum : UINT16_MAX;
}

/* The headers must be those that an id of this protocol was read from. */
UB_INLINE void ub_rewrite(struct ub_headers at, union ub_flow_id to)
{
    uint64_t changes =
        ub_change(at.ip->source, to.source) + ub_change(at.ip->destination, to.destination);
    at.ip->source = to.source;
    at.ip->destination = to.destination;
    at.ip->checksum = ub_mended(at.ip->checksum, changes);
    if (to.protocol == UB_ICMP) {
        struct ub_echo *echo = at.transport;
        echo->checksum =
            ub_never_zero(ub_mended(echo->checksum, ub_change(echo->identifier, to.source_port)));
        echo->identifier = to.source_port;
        return;
    }
    struct ub_udp *udp = at.transport;
    struct ub_tcp *tcp = at.transport;
    changes +=
        ub_change(udp->source, to.source_port) + ub_change(udp->destination, to.destination_port);
    udp->source = to.source_port;
    udp->destination = to.destination_port;
    if (to.protocol == UB_UDP && udp->checksum)
        udp->checksum = ub_never_zero(ub_mended(udp->checksum, changes));
    else if (to.protocol == UB_TCP && at.size >= UB_TCP_NEEDS)
        tcp->checksum = ub_mended(tcp->checksum, changes);
}
