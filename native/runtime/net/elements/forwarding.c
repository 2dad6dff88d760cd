/* What a router does to the header of a packet that it forwards: IPGWOptions, FixIPSrc and
 * DecIPTTL. IPOutputCombo is DropBroadcasts, PaintTee, those three and a check of the size, in one.
 */
#include "net/element.h"
#include "net/headers.h"

struct hop {
    uint32_t address;
    uint32_t color;
    uint32_t mtu;
    bool active;
    bool multicast;
    struct ub_span other_addresses;
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct hop *self = element->state;
    *self = (struct hop){.color = ub_number(element, "COLOR"),
                         .mtu = ub_number(element, "MTU"),
                         .active = ub_number(element, "ACTIVE"),
                         .multicast = ub_number(element, "MULTICAST"),
                         .other_addresses = ub_setting(element, "OTHERADDRS")};
    ub_setting_copy(element, "IPADDR", &self->address, sizeof(self->address));
    ub_setting_copy(element, "MYADDR", &self->address, sizeof(self->address));
    return true;
}

/* The bytes of an option. Those that serve one return the byte that is wrong, or FINE. */
enum field { FINE, LENGTH, POINTER, FLAGS };
enum { TIMES_ONLY = 0, WITH_ADDRESSES = 1, FOR_LISTED_ADDRESSES = 3, ONE_OVERFLOW = 0x10 };

/* The pointer counts from 1. */
static bool has_room(const uint8_t *option, uint32_t size)
{
    return option[POINTER] - 1 + size <= option[LENGTH];
}

static void append(uint8_t *option, uint32_t word)
{
    memcpy(option + option[POINTER] - 1, &word, sizeof(word));
    option[POINTER] += sizeof(word);
}

static enum field record_route(const struct hop *self, uint8_t *option)
{
    if (option[LENGTH] <= POINTER || option[POINTER] < 4)
        return POINTER;
    if (!has_room(option, 4))
        return option[POINTER] - 1 == option[LENGTH] ? FINE : POINTER;
    append(option, self->address);
    return FINE;
}

static enum field record_time(const struct ub_element *element, uint8_t *option)
{
    const struct hop *self = element->state;
    uint64_t ms = (element->pipeline->epoch + element->pipeline->now) / (UB_SECOND / 1000);
    if (option[LENGTH] <= FLAGS || option[POINTER] < 5)
        return POINTER;
    uint32_t kind = option[FLAGS] % ONE_OVERFLOW;
    if (kind > WITH_ADDRESSES && (kind != FOR_LISTED_ADDRESSES || !has_room(option, 8)))
        return FLAGS;
    if (!has_room(option, kind == TIMES_ONLY ? 4 : 8)) {
        if (option[FLAGS] / ONE_OVERFLOW == 15)
            return FLAGS;
        option[FLAGS] += ONE_OVERFLOW;
        return FINE;
    }
    uint32_t address = self->address;
    if (kind == FOR_LISTED_ADDRESSES)
        memcpy(&address, option + option[POINTER] - 1, sizeof(address));
    if (address != self->address && !ub_is_among(address, self->other_addresses))
        return FINE;
    if (kind != TIMES_ONLY)
        append(option, address);
    append(option, __builtin_bswap32(ms % 86400000));
    return FINE;
}

/* If it fails, the packet's `problem` says where. */
static bool serve_options(const struct ub_element *element, struct ub_packet *packet,
                          struct ub_ip *ip)
{
    struct ub_options options = {ip};
    bool served = false;
    for (uint8_t *option = NULL; (option = ub_next_option(&options));) {
        if (option[0] != UB_RECORD_ROUTE && option[0] != UB_TIMESTAMP)
            continue;
        enum field wrong = option[0] == UB_TIMESTAMP ? record_time(element, option)
                                                     : record_route(element->state, option);
        if (wrong) {
            packet->problem = option + wrong - packet->ip;
            return false;
        }
        served = true;
    }
    if (options.malformed)
        packet->problem = sizeof(*ip) + options.at + LENGTH;
    else if (served)
        ub_set_ip_checksum(ip);
    return !options.malformed;
}

UB_INLINE bool has_good_options(const struct ub_element *element, struct ub_packet *packet,
                                struct ub_ip *ip)
{
    return __builtin_expect(ub_header_size(ip) == sizeof(*ip), 1) ||
           serve_options(element, packet, ip);
}

UB_INLINE void fix_source(const struct hop *self, struct ub_packet *packet)
{
    struct ub_ip *ip = packet->flags & UB_FIX_SOURCE ? ub_whole_ip_of(packet) : NULL;
    if (__builtin_expect(!ip, 1))
        return;
    packet->flags &= ~UB_FIX_SOURCE;
    ip->source = self->address;
    ub_set_ip_checksum(ip);
}

/* Returns whether it may go on. */
UB_INLINE bool age(struct ub_ip *ip)
{
    if (ip->ttl <= 1)
        return false;
    ip->ttl--;
    ip->checksum = ub_adjust(ip->checksum, ub_swap16(0x0100), 0);
    return true;
}

UB_ELEMENT(gateway_options, element, packet)
{
    struct ub_ip *ip = ub_whole_ip_of(packet);
    if (!ip)
        return ub_drop(element, packet, UB_NO_IP);
    return has_good_options(element, packet, ip) ? 0 : ub_reject(element, packet, 1, "bad option");
}

UB_ELEMENT(fix_ip_source, element, packet)
{
    fix_source(element->state, packet);
    return 0;
}

UB_ELEMENT(decrement_ttl, element, packet)
{
    const struct hop *self = element->state;
    struct ub_ip *ip = ub_ip_of(packet);
    if (!self->active)
        return 0;
    if (!ip)
        return ub_drop(element, packet, UB_NO_IP);
    if (!self->multicast && ub_is_multicast(ip->destination))
        return 0;
    return age(ip) ? 0 : ub_reject(element, packet, 1, "expired");
}

enum { FORWARDED, SAME_LINK, BAD_OPTION, EXPIRED, TOO_LONG };

UB_INLINE uint32_t forward(const struct ub_element *element, struct ub_packet *packet,
                           struct ub_ip *ip)
{
    const struct hop *self = element->state;
    if (!has_good_options(element, packet, ip))
        return BAD_OPTION;
    fix_source(self, packet);
    if (!age(ip))
        return EXPIRED;
    return ub_length(packet) > self->mtu ? TOO_LONG : FORWARDED;
}

UB_ELEMENT(output_combo, element, packet)
{
    const struct hop *self = element->state;
    struct ub_ip *ip = ub_whole_ip_of(packet);
    if (packet->flags & UB_BROADCAST || !ip)
        return ub_drop(element, packet, ip ? "broadcast" : UB_NO_IP);
    if (__builtin_expect(packet->paint != self->color, 1))
        return forward(element, packet, ip);
    ub_send_copy(element, SAME_LINK, packet);
    ub_send(element, forward(element, packet, ip), packet);
    return UB_TAKEN;
}

const struct ub_element_class ub_forwarding_classes[] = {
    {"IPGWOptions", sizeof(struct hop), start, gateway_options},
    {"FixIPSrc", sizeof(struct hop), start, fix_ip_source},
    {"DecIPTTL", sizeof(struct hop), start, decrement_ttl},
    {"IPOutputCombo", sizeof(struct hop), start, output_combo},
    {0},
};
