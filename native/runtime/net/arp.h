/* ARP for IP over Ethernet. */
#pragma once

#include "element.h"
#include "headers.h"

enum ub_arp_operation { UB_ARP_REQUEST = 1, UB_ARP_REPLY = 2 };

struct ub_station {
    uint8_t ethernet[6];
    uint32_t ip;
} UB_WIRE;

struct ub_arp {
    struct ub_ethernet ethernet;
    uint16_t hardware;
    uint16_t protocol;
    uint8_t sizes[2];
    uint16_t operation;
    struct ub_station sender;
    struct ub_station target;
} UB_WIRE;

static inline struct ub_arp ub_arp_blank(enum ub_arp_operation operation)
{
    return (struct ub_arp){.ethernet.type = ub_swap16(UB_TYPE_ARP),
                           .hardware = ub_swap16(1),
                           .protocol = ub_swap16(UB_TYPE_IP),
                           .sizes = {6, 4},
                           .operation = ub_swap16(operation)};
}

/* NULL unless the packet is such a frame. */
static inline const struct ub_arp *ub_arp_of(const struct ub_packet *packet,
                                             enum ub_arp_operation operation)
{
    const struct ub_arp *arp = (const struct ub_arp *)packet->data;
    struct ub_arp blank = ub_arp_blank(operation);
    size_t from = offsetof(struct ub_arp, ethernet.type);
    size_t size = offsetof(struct ub_arp, sender) - from;
    bool is_one = ub_length(packet) >= sizeof(*arp) &&
                  memcmp(packet->data + from, (const uint8_t *)&blank + from, size) == 0;
    return is_one ? arp : NULL;
}

/* Sends a new frame to the Ethernet address `to`, or counts that it could not. */
static inline void ub_send_arp(struct ub_element *element, uint32_t port, const uint8_t *to,
                               enum ub_arp_operation operation, struct ub_station sender,
                               struct ub_station target, const struct ub_packet *cause)
{
    struct ub_packet *packet = ub_packet_new(&element->pipeline->pool, sizeof(struct ub_arp));
    if (!packet) {
        ub_drop(element, NULL, UB_NO_BUFFER);
        return;
    }
    struct ub_arp arp = ub_arp_blank(operation);
    memcpy(arp.ethernet.destination, to, sizeof(arp.ethernet.destination));
    memcpy(arp.ethernet.source, sender.ethernet, sizeof(arp.ethernet.source));
    arp.sender = sender;
    arp.target = target;
    packet->ethernet = memcpy(packet->data, &arp, sizeof(arp));
    packet->ns = cause->ns;
    packet->laps = cause->laps;
    ub_send(element, port, packet);
}
