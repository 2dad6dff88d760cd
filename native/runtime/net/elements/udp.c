/* UDPIPEncap, SetUDPChecksum and CheckUDPHeader. */
#include "net/element.h"
#include "net/headers.h"

enum { TTL = 250 };

struct headers {
    struct ub_ip ip;
    struct ub_udp udp;
} UB_WIRE;

struct encap {
    struct headers model;
    uint16_t id;
    bool to_next_hop;
    bool checksum;
};

/* A checksum covers the last address of a source route, in place of the header's. */
static uint32_t final_destination(const struct ub_ip *ip)
{
    struct ub_options options = {ip};
    for (const uint8_t *option = NULL; (option = ub_next_option(&options));)
        if (ub_is_source_route(option) && option[1] >= 7)
            return *(const ub_box_u32 *)(option + option[1] - 4);
    return ip->destination;
}

static uint16_t checksum_of(const struct ub_ip *ip, const struct ub_udp *udp)
{
    uint64_t sum = (uint64_t)ip->source + final_destination(ip) + ub_swap16(ip->protocol);
    return ub_checksum(ub_sum(udp, ub_swap16(udp->length), sum + udp->length));
}

static void set_checksum_of(const struct ub_ip *ip, struct ub_udp *udp)
{
    udp->checksum = 0;
    uint16_t checksum = checksum_of(ip, udp);
    udp->checksum = checksum ? checksum : UINT16_MAX; /* 0 would mean that it has none */
}

/* NULL unless all of the datagram is there. */
static struct ub_udp *udp_of(const struct ub_packet *packet)
{
    struct ub_udp *udp = ub_transport_of(packet, sizeof(*udp));
    uint32_t length = udp ? ub_swap16(udp->length) : 0;
    return length >= sizeof(*udp) && ub_has(packet, (uint8_t *)udp, length) ? udp : NULL;
}

static bool start_encap(struct ub_element *element, struct ub_text *error)
{
    struct encap *self = element->state;
    self->model = (struct headers){
        {.words = 5, .version = 4, .ttl = TTL, .protocol = UB_UDP},
        {ub_swap16(ub_number(element, "SPORT")), ub_swap16(ub_number(element, "DPORT"))}};
    ub_setting_copy(element, "SRC", &self->model.ip.source, sizeof(uint32_t));
    self->to_next_hop =
        !ub_setting_copy(element, "DST", &self->model.ip.destination, sizeof(uint32_t));
    self->checksum = ub_number(element, "CHECKSUM");
    return true;
}

UB_ELEMENT(encap, element, packet)
{
    struct encap *self = element->state;
    struct headers *headers = ub_push(packet, sizeof(*headers));
    if (!headers)
        return ub_drop(element, packet, UB_NO_ROOM);
    *headers = self->model;
    if (!self->to_next_hop)
        packet->destination = self->model.ip.destination;
    packet->ip = packet->data;
    headers->ip.destination = packet->destination;
    headers->ip.length = ub_swap16(ub_length(packet));
    headers->ip.id = ub_swap16(self->id++);
    ub_set_ip_checksum(&headers->ip);
    headers->udp.length = ub_swap16(ub_length(packet) - sizeof(headers->ip));
    if (self->checksum)
        set_checksum_of(&headers->ip, &headers->udp);
    return 0;
}

UB_ELEMENT(set_checksum, element, packet)
{
    const struct ub_ip *ip = ub_ip_of(packet);
    struct ub_udp *udp = udp_of(packet);
    if (!ip || ub_is_fragment(ip))
        return ub_reject(element, packet, 1, ip ? "fragment" : UB_NO_IP);
    if (!udp)
        return ub_reject(element, packet, 1, "bad length");
    set_checksum_of(ip, udp);
    return 0;
}

UB_ELEMENT(check, element, packet)
{
    const struct ub_ip *ip = ub_ip_of(packet);
    const struct ub_udp *udp = udp_of(packet);
    if (!ip || ip->protocol != UB_UDP)
        return ub_reject(element, packet, 1, "not UDP");
    if (!udp)
        return ub_reject(element, packet, 1, "bad length");
    bool sound = !udp->checksum || !checksum_of(ip, udp);
    return sound ? 0 : ub_reject(element, packet, 1, "bad checksum");
}

const struct ub_element_class ub_udp_classes[] = {
    {"UDPIPEncap", sizeof(struct encap), start_encap, encap},
    {"SetUDPChecksum", .handle = set_checksum},
    {"CheckUDPHeader", .handle = check},
    {0},
};
