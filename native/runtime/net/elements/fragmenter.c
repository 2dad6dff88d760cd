/* IPFragmenter: cuts a packet that is longer than MTU into fragments. */
#include "net/element.h"
#include "net/headers.h"

enum { COPIED_OPTION = 0x80 };

struct fragmenter {
    uint32_t mtu;
    bool honors_df;
    uint64_t fragments;
};

struct header {
    struct ub_ip ip;
    uint8_t options[40];
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    *(struct fragmenter *)element->state =
        (struct fragmenter){ub_number(element, "MTU"), ub_number(element, "HONOR_DF")};
    return true;
}

/* That of all fragments but the first. */
static struct header later_header(const struct ub_ip *ip)
{
    struct header header = {*ip};
    struct ub_options options = {ip};
    size_t size = 0;
    for (const uint8_t *option = NULL; (option = ub_next_option(&options));) {
        if (option[0] & COPIED_OPTION) {
            memcpy(header.options + size, option, option[1]);
            size += option[1];
        }
    }
    header.ip.words = (sizeof(*ip) + size + 3) / 4;
    return header;
}

/* How much of the payload fits behind this header. */
static uint32_t room_behind(const struct ub_ip *ip, uint32_t mtu)
{
    return (mtu - ub_min(mtu, ub_header_size(ip))) & ~7;
}

/* Makes the header that of the fragment with this part of the payload. */
static void describe(struct ub_ip *ip, uint32_t at, uint32_t size, uint32_t total)
{
    uint32_t more = at + size < total ? UB_MORE_FRAGMENTS : 0;
    ip->fragment = ub_swap16((ub_swap16(ip->fragment) + at / 8) | more);
    ip->length = ub_swap16(ub_header_size(ip) + size);
    ub_set_ip_checksum(ip);
}

/* All of them, or it fails. */
static bool copy_later_fragments(struct ub_element *element, const struct ub_packet *packet,
                                 uint32_t at, uint32_t total, struct ub_packets *fragments)
{
    const struct fragmenter *self = element->state;
    const struct ub_ip *ip = (const struct ub_ip *)packet->ip;
    struct header header = later_header(ip);
    uint32_t header_size = ub_header_size(&header.ip);
    for (uint32_t size = 0; at < total; at += size) {
        size = ub_min(room_behind(&header.ip, self->mtu), total - at);
        struct ub_packet *fragment = ub_packet_new(&element->pipeline->pool, header_size + size);
        if (!fragment) {
            while (fragments->count)
                ub_consume(element, ub_packets_take(fragments));
            return false;
        }
        fragment->ip = memcpy(fragment->data, &header, header_size);
        memcpy(fragment->ip + header_size, packet->ip + ub_header_size(ip) + at, size);
        describe((struct ub_ip *)fragment->ip, at, size, total);
        ub_packet_annotate_like(fragment, packet);
        ub_packets_add(fragments, fragment);
    }
    return true;
}

static uint32_t cut(struct ub_element *element, struct ub_packet *packet)
{
    struct fragmenter *self = element->state;
    struct ub_ip *ip = ub_whole_ip_of(packet);
    if (!ip || packet->data > packet->ip)
        return ub_drop(element, packet, UB_NO_IP);
    bool forbidden = ip->fragment & ub_swap16(UB_DONT_FRAGMENT);
    if (forbidden && self->honors_df)
        return ub_reject(element, packet, 1, "must not be fragmented");
    uint32_t first = room_behind(ip, self->mtu);
    if (!first)
        return ub_reject(element, packet, 1, "the header fills the MTU");
    int32_t total = ub_payload_size(packet, ip);
    if (total < 0 || ub_fragment_offset(ip) + total > UINT16_MAX)
        return ub_drop(element, packet, "bad length");
    if (forbidden) { /* then its sender need not have chosen an id */
        ip->fragment &= ~ub_swap16(UB_DONT_FRAGMENT);
        ip->id = unibpf_port_random();
    }

    struct ub_packets later = {0};
    first = ub_min(first, total);
    if (!copy_later_fragments(element, packet, first, total, &later))
        return ub_drop(element, packet, UB_NO_BUFFER);
    describe(ip, 0, first, total);
    packet->end = packet->ip + ub_header_size(ip) + first;
    self->fragments += 1 + later.count;
    for (; packet; packet = ub_packets_take(&later))
        ub_send(element, 0, packet);
    return UB_TAKEN;
}

UB_ELEMENT(fragment, element, packet)
{
    const struct fragmenter *self = element->state;
    bool fits = packet->ip && packet->end - packet->ip <= (ptrdiff_t)self->mtu;
    return __builtin_expect(fits, 1) ? 0 : cut(element, packet);
}

static void report(const struct ub_element *element, struct ub_text *text)
{
    ub_print(text, "%lu fragments\n", ((const struct fragmenter *)element->state)->fragments);
}

const struct ub_element_class ub_fragmenter_classes[] = {
    {"IPFragmenter", sizeof(struct fragmenter), start, fragment, .report = report},
    {0},
};
