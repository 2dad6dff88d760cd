/* ARPResponder: turns a request for one of its addresses into the reply. */
#include "net/arp.h"
#include "net/prefixes.h"

UB_ELEMENT(respond, element, packet)
{
    const struct ub_arp *request = ub_arp_of(packet, UB_ARP_REQUEST);
    if (!request)
        return ub_reject(element, packet, 1, "not an ARP request");
    struct ub_station answer = {.ip = request->target.ip};
    const uint8_t *ethernet = ub_longest_prefix(element->state, answer.ip);
    if (!ethernet)
        return ub_reject(element, packet, 1, "for another address");
    memcpy(answer.ethernet, ethernet, sizeof(answer.ethernet));
    ub_send_arp(element, 0, request->sender.ethernet, UB_ARP_REPLY, answer, request->sender,
                packet);
    return ub_consume(element, packet);
}

const struct ub_element_class ub_arp_responder_classes[] = {
    {"ARPResponder", sizeof(struct ub_prefixes), ub_start_prefixes, respond},
    {0},
};
