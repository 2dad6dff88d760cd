/* ARPQuerier: puts an Ethernet header on each IP packet of input 0. If it must ask for the next
 * hop's address, the packet waits until the reply comes to input 1. Requests leave by the last
 * output. */
#include "net/arp.h"
#include "net/cache.h"

/* It asks at most ten times a second, and far less often once this many requests went unanswered.
 */
enum { EAGER_REQUESTS = 10 };

struct neighbour {
    struct ub_row row; /* renewed by each reply */
    uint8_t ethernet[6];
    uint16_t requests; /* since then */
    uint64_t quiet_until;
    struct ub_packets waiting;
};

struct querier {
    /* They are apart so that a scan of absent addresses cannot push out those that answer. */
    struct ub_cache known;
    struct ub_cache wanted;
    struct ub_ethernet header; /* of a broadcast */
    struct ub_station own;
    uint32_t broadcast;
    bool polls_by_broadcast;
    uint64_t timeout;
    uint64_t poll_after;
    uint32_t capacity;
    uint32_t capacity_each;
    uint32_t waiting;
    uint64_t queries;
    uint64_t responses;
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct querier *self = element->state;
    ub_setting_copy(element, "IP", &self->own.ip, sizeof(self->own.ip));
    ub_setting_copy(element, "ETH", self->own.ethernet, sizeof(self->own.ethernet));
    ub_setting_copy(element, "BROADCAST", &self->broadcast, sizeof(self->broadcast));
    memset(self->header.destination, 0xff, sizeof(self->header.destination));
    memcpy(self->header.source, self->own.ethernet, sizeof(self->header.source));
    self->header.type = ub_swap16(UB_TYPE_IP);
    self->polls_by_broadcast = ub_number(element, "BROADCAST_POLL");
    self->timeout = ub_number(element, "TIMEOUT");
    self->poll_after = ub_number(element, "POLL_TIMEOUT");
    self->capacity = ub_number(element, "CAPACITY");
    self->capacity_each = ub_number(element, "ENTRY_PACKET_CAPACITY");

    uint32_t entries = ub_number(element, "ENTRY_CAPACITY");
    if (!entries || !self->capacity)
        return ub_fail(error, "a capacity cannot be 0");
    size_t row = sizeof(struct neighbour);
    size_t first = ub_cache_size(entries, row);
    uint8_t *memory =
        ub_element_allocate(element, first + ub_cache_size(self->capacity, row), error);
    if (memory) {
        ub_cache_init(&self->known, memory, entries, row);
        ub_cache_init(&self->wanted, memory + first, self->capacity, row);
    }
    return memory;
}

/* Unless it has just done so. */
static void ask(struct ub_element *element, struct neighbour *neighbour, const uint8_t *to,
                const struct ub_packet *cause)
{
    struct querier *self = element->state;
    uint64_t now = element->pipeline->now;
    if (now < neighbour->quiet_until)
        return;
    neighbour->requests += neighbour->requests < EAGER_REQUESTS;
    neighbour->quiet_until =
        now + (neighbour->requests < EAGER_REQUESTS ? UB_SECOND / 10 : 2 * UB_SECOND);
    self->queries++;
    ub_send_arp(element, element->output_count - 1, to, UB_ARP_REQUEST, self->own,
                (struct ub_station){.ip = cause->destination}, cause);
}

/* Its row goes with its last packet. */
static struct ub_packet *take_waiting(struct querier *self, struct neighbour *neighbour)
{
    struct ub_packet *packet = ub_packets_take(&neighbour->waiting);
    self->waiting--;
    if (!neighbour->waiting.count)
        ub_cache_remove(&self->wanted, &neighbour->row);
    return packet;
}

static uint32_t wait_for_reply(struct ub_element *element, struct ub_packet *packet)
{
    struct querier *self = element->state;
    struct ub_cache_key key = {packet->destination};
    if (ub_is_large(packet)) { /* sources need those few buffers back */
        struct ub_packet *copy = ub_packet_copy(&element->pipeline->pool, packet);
        ub_consume(element, packet);
        if (!copy || ub_is_large(copy))
            return ub_drop(element, copy, "too long to wait");
        packet = copy;
    }
    struct neighbour *neighbour = ub_cache_find(&self->wanted, key);
    if (!neighbour && !self->wanted.free)
        ub_drop(element, take_waiting(self, ub_cache_oldest(&self->wanted)), "too many waiting");
    if (!neighbour)
        neighbour = ub_cache_add(&self->wanted, key, element->pipeline->now);
    ask(element, neighbour, self->header.destination, packet);
    if (neighbour->waiting.count >= self->capacity_each)
        return ub_drop(element, packet, "too many waiting");
    ub_packets_add(&neighbour->waiting, packet);
    if (++self->waiting > self->capacity)
        ub_drop(element, take_waiting(self, ub_cache_oldest(&self->wanted)), "too many waiting");
    element->due = ub_cache_due(&self->wanted, self->timeout);
    return UB_TAKEN;
}

/* For a next hop that is not in the table. */
static uint32_t resolve(struct ub_element *element, struct ub_packet *packet,
                        struct ub_ethernet *header)
{
    const struct querier *self = element->state;
    uint32_t hop = packet->destination;
    if (hop == UINT32_MAX || hop == self->broadcast)
        return 0;
    if (!ub_is_multicast(hop))
        return hop ? wait_for_reply(element, packet) : ub_drop(element, packet, "no next hop");
    uint8_t group[] = {0x01, 0x00, 0x5e, hop >> 8 & 0x7f, hop >> 16, hop >> 24};
    memcpy(header->destination, group, sizeof(group));
    return 0;
}

static uint32_t learn(struct ub_element *element, struct ub_packet *packet)
{
    struct querier *self = element->state;
    const struct ub_arp *reply = ub_arp_of(packet, UB_ARP_REPLY);
    if (!reply || reply->sender.ethernet[0] & 1)
        return ub_drop(element, packet, reply ? "a reply for a group" : "not an ARP reply");
    struct ub_cache_key key = {reply->sender.ip};
    struct neighbour *neighbour = ub_cache_put(&self->known, key, element->pipeline->now);
    *neighbour = (struct neighbour){neighbour->row};
    memcpy(neighbour->ethernet, reply->sender.ethernet, sizeof(neighbour->ethernet));
    self->responses++;
    for (struct neighbour *wanted = NULL; (wanted = ub_cache_find(&self->wanted, key));) {
        struct ub_packet *released = take_waiting(self, wanted);
        memcpy(released->data, neighbour->ethernet, sizeof(neighbour->ethernet));
        ub_send(element, 0, released);
    }
    return ub_consume(element, packet);
}

UB_ELEMENT(query, element, packet)
{
    struct querier *self = element->state;
    if (__builtin_expect(packet->port, 0))
        return learn(element, packet);
    struct ub_ethernet *header = ub_push_ethernet(packet, &self->header);
    if (!header)
        return ub_drop(element, packet, UB_NO_ROOM);
    struct neighbour *neighbour =
        ub_cache_find(&self->known, (struct ub_cache_key){packet->destination});
    uint64_t now = element->pipeline->now;
    if (__builtin_expect(!neighbour || now - neighbour->row.renewed > self->timeout, 0))
        return resolve(element, packet, header);
    memcpy(header->destination, neighbour->ethernet, sizeof(header->destination));
    if (now - neighbour->row.renewed < self->poll_after || now < neighbour->quiet_until)
        return 0;
    const uint8_t *to = self->polls_by_broadcast ? self->header.destination : neighbour->ethernet;
    ask(element, neighbour, to, packet);
    ub_send(element, 0, packet);
    return UB_TAKEN;
}

static uint64_t expire(struct ub_element *element)
{
    struct querier *self = element->state;
    while (ub_cache_due(&self->wanted, self->timeout) <= element->pipeline->now)
        ub_drop(element, take_waiting(self, ub_cache_oldest(&self->wanted)), "no reply");
    return ub_cache_due(&self->wanted, self->timeout);
}

static void report(const struct ub_element *element, struct ub_text *text)
{
    const struct querier *self = element->state;
    ub_print(text, "%lu queries\n%lu responses\n%u count\n%u length\n%lu evictions\n",
             self->queries, self->responses, self->known.count, self->waiting,
             self->known.evictions);
}

const struct ub_element_class ub_arp_querier_classes[] = {
    {"ARPQuerier", sizeof(struct querier), start, query, expire, report},
    {0},
};
