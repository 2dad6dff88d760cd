/* EtherSwitch: learns behind which port each Ethernet address is, and floods frames for the rest.
 */
#include "net/cache.h"
#include "net/element.h"
#include "net/headers.h"

enum { STATIONS = 8192 };

struct station {
    struct ub_row row;
    uint32_t port;
};

struct ether_switch {
    struct ub_cache stations;
    uint64_t timeout;
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct ether_switch *self = element->state;
    size_t size = ub_cache_size(STATIONS, sizeof(struct station));
    void *memory = ub_element_allocate(element, size, error);
    if (memory)
        ub_cache_init(&self->stations, memory, STATIONS, sizeof(struct station));
    self->timeout = ub_number(element, "TIMEOUT");
    return memory;
}

static struct ub_cache_key key_of(const uint8_t *address)
{
    return (struct ub_cache_key){*(const ub_box_u32 *)address, address[4] | address[5] << 8};
}

static bool is_group(const uint8_t *address)
{
    return address[0] & 1;
}

/* From the highest port down. Returns the last, which gets the frame itself. */
static uint32_t flood(struct ub_element *element, struct ub_packet *packet)
{
    uint32_t last = packet->port == 0;
    if (element->output_count <= 2)
        return last;
    for (uint32_t port = element->output_count - 1; port > last; port--)
        if (port != packet->port)
            ub_send_copy(element, port, packet);
    ub_send(element, last, packet);
    return UB_TAKEN;
}

UB_SWITCH(forward, element, packet)
{
    struct ether_switch *self = element->state;
    const struct ub_ethernet *header = (const struct ub_ethernet *)packet->data;
    uint64_t now = element->pipeline->now;
    if (ub_length(packet) < sizeof(*header))
        return ub_drop(element, packet, "too short");
    if (!is_group(header->source)) {
        struct station *sender = ub_cache_put(&self->stations, key_of(header->source), now);
        sender->port = packet->port;
    }
    const struct station *target = ub_cache_find(&self->stations, key_of(header->destination));
    if (!target || now - target->row.renewed >= self->timeout)
        return flood(element, packet);
    return target->port != packet->port ? target->port
                                        : ub_drop(element, packet, "for the port it came from");
}

static void report(const struct ub_element *element, struct ub_text *text)
{
    const struct ether_switch *self = element->state;
    ub_print(text, "%u count\n%lu evictions\n", self->stations.count, self->stations.evictions);
}

const struct ub_element_class ub_ether_switch_classes[] = {
    {"EtherSwitch", sizeof(struct ether_switch), start, forward, .report = report},
    {0},
};
