/* Elements for the Ethernet header: EtherEncap, EtherMirror, StripEtherVLANHeader and
 * DropBroadcasts. */
#include "net/element.h"
#include "net/headers.h"

enum { VLAN_TAG = 4 };

static bool start_encap(struct ub_element *element, struct ub_text *error)
{
    struct ub_ethernet *header = element->state;
    ub_setting_copy(element, "DST", header->destination, sizeof(header->destination));
    ub_setting_copy(element, "SRC", header->source, sizeof(header->source));
    header->type = ub_swap16(ub_number(element, "ETHERTYPE"));
    return true;
}

UB_ELEMENT(encap, element, packet)
{
    return ub_push_ethernet(packet, element->state) ? 0 : ub_drop(element, packet, UB_NO_ROOM);
}

UB_ELEMENT(mirror, element, packet)
{
    struct ub_ethernet *header = (struct ub_ethernet *)packet->data;
    if (ub_length(packet) < sizeof(*header))
        return ub_drop(element, packet, "too short");
    struct ub_ethernet old = *header;
    memcpy(header->destination, old.source, sizeof(old.source));
    memcpy(header->source, old.destination, sizeof(old.destination));
    return 0;
}

/* Its state says whether a frame must have a tag. */
static bool start_strip_vlan(struct ub_element *element, struct ub_text *error)
{
    *(bool *)element->state = (int64_t)ub_number(element, "NATIVE_VLAN") < 0;
    return true;
}

UB_ELEMENT(strip_vlan, element, packet)
{
    const struct ub_ethernet *header = (const struct ub_ethernet *)packet->data;
    bool tagged = ub_length(packet) >= sizeof(*header) && header->type == ub_swap16(UB_TYPE_VLAN);
    if (!tagged && *(bool *)element->state)
        return ub_reject(element, packet, 1, "no VLAN tag");
    ub_packet_strip(packet, sizeof(*header) + (tagged ? VLAN_TAG : 0));
    return 0;
}

UB_ELEMENT(drop_broadcasts, element, packet)
{
    return packet->flags & UB_BROADCAST ? ub_reject(element, packet, 1, "broadcast") : 0;
}

const struct ub_element_class ub_ethernet_classes[] = {
    {"EtherEncap", sizeof(struct ub_ethernet), start_encap, encap},
    {"EtherMirror", .handle = mirror},
    {"StripEtherVLANHeader", sizeof(bool), start_strip_vlan, strip_vlan},
    {"DropBroadcasts", .handle = drop_broadcasts},
    {0},
};
