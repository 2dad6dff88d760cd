/* IPPrint: hands the host a line about each IP packet, much as tcpdump would print it. */
#include "net/headers.h"
#include "net/print.h"

enum { ICMP_TYPES = 256, PROTOCOLS = 257 }; /* tables of names; lower ones are for ICMP codes */
enum { TCP_SEQUENCE = 4, TCP_ACKNOWLEDGED = 8, TCP_WORDS = 12, TCP_FLAGS = 13, TCP_WINDOW = 14 };

struct name {
    uint16_t table;
    uint16_t number;
    char text[20];
};

struct ip_print {
    struct ub_printer printer;
    struct ub_span names;
    bool id, ttl, tos, length, paint, swap, payload;
};

/* One packet's line. */
struct line {
    struct ub_text text;
    const struct ip_print *self;
    const struct ub_ip *ip;
    struct ub_span body; /* what follows the IP header, as far as it is there */
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    *(struct ip_print *)element->state = (struct ip_print){
        .names = ub_setting(element, "NAMES"),
        .id = ub_number(element, "ID"),
        .ttl = ub_number(element, "TTL"),
        .tos = ub_number(element, "TOS"),
        .length = ub_number(element, "LENGTH"),
        .paint = ub_number(element, "PAINT"),
        .swap = ub_number(element, "SWAP"),
        .payload = ub_number(element, "PAYLOAD"),
    };
    return ub_start_printer(element, error);
}

static uint32_t number_at(const struct line *line, size_t at, size_t size)
{
    uint32_t number = 0;
    while (size--)
        number = number << 8 | line->body.start[at++];
    return number;
}

/* A space and its name. Without one, a space, `kind` and the number, unless `kind` is NULL. */
static void write_name(struct line *line, uint32_t table, uint32_t number, const char *kind)
{
    const struct name *names = (const struct name *)line->self->names.start;
    for (size_t i = 0; i < line->self->names.size / sizeof(*names); i++) {
        if (names[i].table == table && names[i].number == number) {
            ub_write(&line->text, " ", 1);
            ub_write(&line->text, names[i].text,
                     ub_string(names[i].text, sizeof(names[i].text)).size);
            return;
        }
    }
    if (kind)
        ub_print(&line->text, " %s%u", kind, number);
}

static void write_address(struct line *line, uint32_t address)
{
    ub_print(&line->text, "%u.%u.%u.%u", address & 255, address >> 8 & 255, address >> 16 & 255,
             address >> 24);
}

static void write_ends(struct line *line, bool with_ports)
{
    for (size_t end = 0; end < 2; end++) {
        write_address(line, end ? line->ip->destination : line->ip->source);
        if (with_ports)
            ub_print(&line->text, ".%u", number_at(line, 2 * end, 2));
        ub_print(&line->text, end ? ":" : " > ");
    }
}

/* Each of these returns whether the header was long enough. */

static bool write_tcp(struct line *line, uint32_t packet_length)
{
    if (line->body.size < TCP_WINDOW)
        return false;
    uint8_t flags = line->body.start[TCP_FLAGS];
    ub_print(&line->text, " %s%s%s%s%s", flags & UB_SYN ? "S" : "", flags & UB_FIN ? "F" : "",
             flags & UB_RST ? "R" : "", flags & UB_PSH ? "P" : "", flags % UB_ACK ? "" : ".");
    uint32_t length = ub_swap16(line->ip->length);
    uint32_t span = length - ub_header_size(line->ip) - 4 * (line->body.start[TCP_WORDS] >> 4) +
                    !!(flags & UB_SYN) + !!(flags & UB_FIN);
    uint32_t sequence = number_at(line, TCP_SEQUENCE, 4);
    ub_print(&line->text, " %u:%u(%d,%u,%u)", sequence, sequence + span, (int32_t)span,
             packet_length, length);
    if (flags & UB_ACK)
        ub_print(&line->text, " ack %u", number_at(line, TCP_ACKNOWLEDGED, 4));
    if (line->body.size < TCP_WINDOW + 2)
        return false;
    ub_print(&line->text, " win %u", number_at(line, TCP_WINDOW, 2));
    return true;
}

static bool write_udp(struct line *line)
{
    if (line->body.size < sizeof(struct ub_udp))
        return false;
    ub_print(&line->text, " udp %u", number_at(line, offsetof(struct ub_udp, length), 2));
    return true;
}

static bool write_unreachable(struct line *line, uint8_t code)
{
    const struct ub_ip *quoted = (const void *)(line->body.start + sizeof(struct ub_icmp));
    bool quotes = line->body.size >= sizeof(struct ub_icmp) + sizeof(*quoted);
    if (quotes) {
        ub_print(&line->text, " ");
        write_address(line, quoted->destination);
    }
    write_name(line, ICMP_TYPES, UB_UNREACHABLE, NULL);
    write_name(line, UB_UNREACHABLE, code, "code ");
    if (!quotes)
        return false;
    if (code == UB_NEEDS_FRAGMENTING && number_at(line, 6, 2))
        ub_print(&line->text, " (mtu %u)", number_at(line, 6, 2));
    if (code == UB_NO_PROTOCOL || code == UB_NO_PORT)
        write_name(line, PROTOCOLS, quoted->protocol, code == UB_NO_PORT ? "protocol " : "");
    size_t ports = sizeof(struct ub_icmp) + ub_header_size(quoted);
    if (code == UB_NO_PORT && line->body.size >= ports + 4)
        ub_print(&line->text, "/%u", number_at(line, ports + 2, 2));
    return code != UB_NO_PORT || line->body.size >= ports + 4;
}

static bool write_icmp(struct line *line)
{
    if (line->body.size < 2)
        return false;
    uint8_t type = line->body.start[0];
    uint8_t code = line->body.start[1];
    ub_print(&line->text, " icmp");
    if (type == UB_UNREACHABLE)
        return write_unreachable(line, code);
    write_name(line, ICMP_TYPES, type, "type ");
    if (type != UB_ECHO && type != UB_ECHO_REPLY) {
        write_name(line, type, code, code ? "code " : NULL);
        return true;
    }
    if (line->body.size < sizeof(struct ub_icmp))
        return false;
    uint16_t id = number_at(line, 4, 2);
    uint16_t sequence = number_at(line, 6, 2);
    ub_print(&line->text, " (%u, %u)", line->self->swap ? id : ub_swap16(id),
             line->self->swap ? sequence : ub_swap16(sequence));
    return true;
}

static void write_transport(struct line *line, uint32_t packet_length)
{
    uint8_t protocol = line->ip->protocol;
    bool has_ports = protocol == UB_TCP || protocol == UB_UDP;
    bool is_first = !ub_fragment_offset(line->ip);
    const char *name = protocol == UB_TCP ? "tcp" : protocol == UB_UDP ? "udp" : "icmp";
    write_ends(line, has_ports && is_first && line->body.size >= 4);
    if (!has_ports && protocol != UB_ICMP)
        ub_print(&line->text, " ip-proto-%u", protocol);
    else if (!is_first)
        ub_print(&line->text, " %s", name);
    else if (!(protocol == UB_TCP   ? write_tcp(line, packet_length)
               : protocol == UB_UDP ? write_udp(line)
                                    : write_icmp(line)))
        ub_print(&line->text, " truncated-%s", name);
}

static void write_packet(struct line *line, const struct ub_packet *packet)
{
    const struct ub_ip *ip = line->ip;
    int32_t claimed = ub_swap16(ip->length) - (int32_t)ub_header_size(ip);
    line->body.start = ub_transport_of(packet, 0);
    if (line->body.start && claimed > 0)
        line->body.size = ub_min(packet->end - line->body.start, claimed);
    if (line->self->id)
        ub_print(&line->text, "id %u ", ub_swap16(ip->id));
    if (line->self->ttl)
        ub_print(&line->text, "ttl %u ", ip->ttl);
    if (line->self->tos)
        ub_print(&line->text, "tos %u ", ip->service);
    if (line->self->length)
        ub_print(&line->text, "length %u ", ub_swap16(ip->length));
    write_transport(line, ub_length(packet));
    if (ub_is_fragment(ip))
        ub_print(&line->text, " (frag %u:%d@%u%s)", ub_swap16(ip->id), claimed,
                 ub_fragment_offset(ip), ip->fragment & ub_swap16(UB_MORE_FRAGMENTS) ? "+" : "");
}

/* It may be NULL, or lie past the packet's end. */
static const uint8_t *payload_of(const struct line *line)
{
    const uint8_t *body = line->body.start;
    if (!body || ub_fragment_offset(line->ip))
        return body;
    if (line->ip->protocol == UB_TCP)
        return line->body.size > TCP_WORDS ? body + (size_t)4 * (body[TCP_WORDS] >> 4) : NULL;
    return body + (line->ip->protocol == UB_UDP ? sizeof(struct ub_udp) : 0);
}

UB_ELEMENT(ip_print, element, packet)
{
    const struct ip_print *self = element->state;
    if (!self->printer.active || !packet->ip)
        return 0;
    char buffer[1024];
    struct line line = {UB_TEXT(buffer), self, ub_ip_of(packet)};
    ub_write_heading(&line.text, &self->printer, packet);
    if (self->paint)
        ub_print(&line.text, "paint %u: ", packet->paint);
    if (line.ip)
        write_packet(&line, packet);
    else
        ub_print(&line.text, "truncated-ip");
    ub_say(element, &line.text);

    const uint8_t *bytes = self->payload ? payload_of(&line) : packet->data;
    if (!self->printer.contents || !line.ip || !ub_has(packet, bytes, 0))
        return 0;
    size_t size = ub_min(packet->end - bytes, self->printer.longest);
    size_t row = self->printer.contents == UB_HEX ? 24 : 48;
    for (size_t at = 0; at < size; at += row) {
        line.text.used = 0;
        ub_print(&line.text, "  ");
        ub_write_contents(&line.text, &self->printer, bytes + at, ub_min(row, size - at));
        ub_say(element, &line.text);
    }
    return 0;
}

const struct ub_element_class ub_ip_print_classes[] = {
    {"IPPrint", sizeof(struct ip_print), start, ip_print},
    {0},
};
