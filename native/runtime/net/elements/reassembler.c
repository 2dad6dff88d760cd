/* IPReassembler: keeps fragments until their datagram is whole. A datagram whose fragments overlap
 * is dropped, since hosts differ on what it holds. Of one that never becomes whole, the first
 * fragment goes to output 1. */
#include "abi.h"
#include "net/cache.h"
#include "net/element.h"
#include "net/headers.h"

#define LIFETIME (30 * UB_SECOND)
/* How much of the stripped headers a whole packet keeps. */
enum { STRIPPED = 128 };

/* A program may change the bytes of a kept fragment, so all that locates them lies outside. Its
 * `data` is its payload, and its `port` is the offset of that in the datagram. */
struct datagram {
    struct ub_row row;
    struct ub_packets fragments;
    struct ub_packet *first;
    uint8_t *front;    /* where that one's `data` was */
    uint32_t received; /* bytes of payload */
    uint32_t reach;    /* where the furthest of them ends */
    bool has_last;
};

struct reassembler {
    struct ub_cache datagrams;
    uint32_t room[2]; /* for more fragments in ordinary buffers, and in large ones */
    uint64_t reassembled;
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct reassembler *self = element->state;
    self->room[0] = ub_number(element, "FRAGMENTS");
    self->room[1] = ub_number(element, "LARGE_FRAGMENTS");
    if (!self->room[0] || !self->room[1])
        return ub_fail(error, "a capacity cannot be 0");
    uint32_t rows = self->room[0] + self->room[1];
    void *memory =
        ub_element_allocate(element, ub_cache_size(rows, sizeof(struct datagram)), error);
    if (memory)
        ub_cache_init(&self->datagrams, memory, rows, sizeof(struct datagram));
    return memory;
}

/* Counts each fragment as dropped if there is a reason. `reports` spares the first for output 1. */
static void forget(struct ub_element *element, struct datagram *datagram, const char *reason,
                   bool reports)
{
    struct reassembler *self = element->state;
    for (struct ub_packet *each = NULL; (each = ub_packets_take(&datagram->fragments));) {
        self->room[ub_is_large(each)]++;
        if (each == datagram->first && reports && element->output_count > 1) {
            each->data = datagram->front;
            ub_send(element, 1, each);
        } else if (reason) {
            ub_drop(element, each, reason);
        } else {
            ub_consume(element, each);
        }
    }
    ub_cache_remove(&self->datagrams, &datagram->row);
}

/* Why these bytes cannot be part of the datagram, or NULL. */
static const char *conflict(const struct datagram *datagram, uint32_t from, uint32_t to, bool last,
                            bool *repeats)
{
    const struct ub_packet *each = datagram->fragments.first;
    for (uint32_t i = 0; i < datagram->fragments.count && from < datagram->reach;
         i++, each = each->next) {
        *repeats = from == each->port && to - from == ub_length(each);
        if (from < each->port + ub_length(each) && each->port < to)
            return *repeats ? "repeated fragment" : "overlapping fragments";
    }
    bool past_end = (datagram->has_last && to > datagram->reach) || (last && to < datagram->reach);
    return past_end ? "fragment past the end" : NULL;
}

/* It has the headers and annotations of the first fragment. NULL if no buffer is free. */
static struct ub_packet *join(struct ub_pool *pool, const struct datagram *datagram)
{
    const struct ub_packet *first = datagram->first;
    size_t headers = first->data - datagram->front;
    size_t size = headers + datagram->reach;
    struct ub_packet *whole = ub_packet_new(pool, size);
    if (!whole)
        return NULL;
    size_t stripped = ub_min(datagram->front - first->known, STRIPPED);
    const uint8_t *from = datagram->front - stripped;
    whole->known = memcpy(whole->data - stripped, from, stripped + headers);
    whole->ip = whole->known + (first->ip - from);
    if (first->ethernet && first->ethernet >= from && first->ethernet < first->data)
        whole->ethernet = whole->known + (first->ethernet - from);
    ub_packet_annotate_like(whole, first);

    const struct ub_packet *each = datagram->fragments.first;
    for (uint32_t i = 0; i < datagram->fragments.count; i++, each = each->next)
        memcpy(whole->data + headers + each->port, each->data, ub_length(each));
    whole->ns = datagram->fragments.last->ns;

    struct ub_ip *ip = (struct ub_ip *)whole->ip;
    ip->words = (first->data - first->ip) / 4;
    ip->length = ub_swap16(whole->end - whole->ip);
    ip->fragment &= ~ub_swap16(UB_MORE_FRAGMENTS | UB_FRAGMENT_OFFSET);
    ub_set_ip_checksum(ip);
    return whole;
}

static void finish(struct ub_element *element, struct datagram *datagram)
{
    struct reassembler *self = element->state;
    bool fits = datagram->first->data - datagram->front + datagram->reach <= UB_MAX_DATA;
    struct ub_packet *whole = fits ? join(&element->pipeline->pool, datagram) : NULL;
    forget(element, datagram, whole ? NULL : fits ? UB_NO_BUFFER : "too long", false);
    if (whole) {
        self->reassembled++;
        ub_send(element, 0, whole);
    }
}

static uint32_t keep(struct ub_element *element, struct ub_packet *packet, const struct ub_ip *ip)
{
    struct reassembler *self = element->state;
    int32_t size = ub_whole_ip_of(packet) ? ub_payload_size(packet, ip) : -1;
    uint32_t from = ub_fragment_offset(ip);
    uint32_t to = from + size;
    bool last = !(ip->fragment & ub_swap16(UB_MORE_FRAGMENTS));
    if (size <= 0 || to > UINT16_MAX || (size % 8 && !last) || packet->data > packet->ip)
        return ub_drop(element, packet, "bad fragment");

    struct ub_cache_key key = {(uint64_t)ip->source << 32 | ip->destination,
                               ip->protocol << 16 | ip->id};
    struct datagram *datagram = ub_cache_find(&self->datagrams, key);
    bool repeats = false;
    const char *reason = datagram ? conflict(datagram, from, to, last, &repeats) : NULL;
    if (reason && !repeats)
        forget(element, datagram, reason, false);
    if (reason)
        return ub_drop(element, packet, reason);

    while (!self->room[ub_is_large(packet)])
        forget(element, ub_cache_oldest(&self->datagrams), "too many fragments", true);
    self->room[ub_is_large(packet)]--;
    datagram = ub_cache_find(&self->datagrams, key);
    if (!datagram)
        datagram = ub_cache_add(&self->datagrams, key, element->pipeline->now);
    if (!from) {
        datagram->first = packet;
        datagram->front = packet->data;
    }
    packet->data = packet->ip + ub_header_size(ip);
    packet->end = packet->data + size;
    packet->port = from;
    ub_packets_add(&datagram->fragments, packet);
    datagram->received += size;
    datagram->reach = to > datagram->reach ? to : datagram->reach;
    datagram->has_last |= last;
    if (datagram->has_last && datagram->first && datagram->received == datagram->reach)
        finish(element, datagram);
    element->due = ub_cache_due(&self->datagrams, LIFETIME);
    return UB_TAKEN;
}

UB_ELEMENT(reassemble, element, packet)
{
    const struct ub_ip *ip = ub_ip_of(packet);
    if (!ip)
        return ub_drop(element, packet, UB_NO_IP);
    return ub_is_fragment(ip) ? keep(element, packet, ip) : 0;
}

static uint64_t expire(struct ub_element *element)
{
    struct reassembler *self = element->state;
    while (ub_cache_due(&self->datagrams, LIFETIME) <= element->pipeline->now)
        forget(element, ub_cache_oldest(&self->datagrams), "timed out", true);
    return ub_cache_due(&self->datagrams, LIFETIME);
}

static void report(const struct ub_element *element, struct ub_text *text)
{
    const struct reassembler *self = element->state;
    ub_print(text, "%lu reassembled\n%u incomplete\n", self->reassembled, self->datagrams.count);
}

const struct ub_element_class ub_reassembler_classes[] = {
    {"IPReassembler", sizeof(struct reassembler), start, reassemble, expire, report},
    {0},
};
