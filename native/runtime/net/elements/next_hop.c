/* Elements that set the address to which a packet goes next: GetIPAddress, SetIPAddress, and the
 * routing table behind LinearIPLookup and StaticIPLookup. */
#include "net/headers.h"
#include "net/prefixes.h"

struct place {
    uint32_t offset;
    bool in_header;
};

static bool start_get(struct ub_element *element, struct ub_text *error)
{
    bool in_header = ub_setting(element, "IP").start;
    *(struct place *)element->state =
        (struct place){ub_number(element, in_header ? "IP" : "OFFSET"), in_header};
    return true;
}

UB_ELEMENT(get, element, packet)
{
    const struct place *place = element->state;
    const uint8_t *base = place->in_header ? packet->ip : packet->data;
    if (!ub_has(packet, base, place->offset + sizeof(packet->destination)))
        return ub_drop(element, packet, base ? "too short" : UB_NO_IP);
    memcpy(&packet->destination, base + place->offset, sizeof(packet->destination));
    return 0;
}

static bool start_set(struct ub_element *element, struct ub_text *error)
{
    ub_setting_copy(element, "IPADDR", element->state, sizeof(uint32_t));
    return true;
}

UB_ELEMENT(set, element, packet)
{
    packet->destination = *(uint32_t *)element->state;
    return 0;
}

struct route {
    uint32_t gateway; /* 0 if the destination is a neighbour */
    uint16_t output;
};

UB_SWITCH(look_up, element, packet)
{
    const struct route *route = ub_longest_prefix(element->state, packet->destination);
    if (!route)
        return ub_drop(element, packet, "no route");
    packet->destination = route->gateway ? route->gateway : packet->destination;
    return route->output;
}

const struct ub_element_class ub_next_hop_classes[] = {
    {"GetIPAddress", sizeof(struct place), start_get, get},
    {"SetIPAddress", sizeof(uint32_t), start_set, set},
    {"LinearIPLookup", sizeof(struct ub_prefixes), ub_start_prefixes, look_up},
    {0},
};
