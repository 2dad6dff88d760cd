/* CheckIPHeader and MarkIPHeader: say where the IP header is, with and without checking it. */
#include "net/element.h"
#include "net/headers.h"

struct check {
    uint32_t offset;
    bool checksum;
    struct ub_span bad_sources;
    struct ub_span good_destinations; /* which even a bad source may reach */
    uint64_t suspects;                /* the bad sources' bits, which spare most packets the list */
};

/* By the last byte, in which broadcast addresses differ from most others. */
static uint64_t bit_of(uint32_t address)
{
    return (uint64_t)1 << (address >> 24) % 64;
}

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct check *self = element->state;
    *self = (struct check){ub_number(element, "OFFSET"), ub_number(element, "CHECKSUM"),
                           ub_setting(element, "BADSRC"), ub_setting(element, "GOODDST")};
    for (size_t i = 0; i < self->bad_sources.size / 4; i++)
        self->suspects |= bit_of(((const uint32_t *)self->bad_sources.start)[i]);
    return true;
}

UB_INLINE const char *flaw(const struct check *self, const struct ub_ip *ip, ptrdiff_t size)
{
    if (size < (ptrdiff_t)sizeof(*ip))
        return "too short";
    if (ip->version != 4)
        return "bad version";
    if (ub_header_size(ip) < sizeof(*ip))
        return "bad header length";
    if (ub_swap16(ip->length) > size || ub_swap16(ip->length) < ub_header_size(ip))
        return "bad length";
    uint64_t sum = ub_sum(ip, sizeof(*ip), 0);
    if (__builtin_expect(ub_header_size(ip) > sizeof(*ip), 0))
        sum = ub_sum(ip, ub_header_size(ip), 0);
    if (ub_checksum(sum) && self->checksum)
        return "bad checksum";
    if (self->suspects & bit_of(ip->source) && ub_is_among(ip->source, self->bad_sources) &&
        !ub_is_among(ip->destination, self->good_destinations))
        return "bad source";
    return NULL;
}

UB_ELEMENT(check, element, packet)
{
    const struct check *self = element->state;
    uint8_t *header = packet->data + self->offset;
    const struct ub_ip *ip = (const struct ub_ip *)header;
    const char *reason = flaw(self, ip, packet->end - header);
    if (__builtin_expect(reason != NULL, 0))
        return ub_reject(element, packet, 1, reason);
    packet->ip = header;
    packet->end = header + ub_swap16(ip->length);
    packet->destination = ip->destination;
    return 0;
}

UB_ELEMENT(mark, element, packet)
{
    packet->ip = packet->data + ((const struct check *)element->state)->offset;
    return 0;
}

const struct ub_element_class ub_ip_header_classes[] = {
    {"CheckIPHeader", sizeof(struct check), start, check},
    {"MarkIPHeader", sizeof(struct check), start, mark},
    {0},
};
