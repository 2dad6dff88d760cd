/* The headers of Ethernet, IP and UDP as they lie in a packet, and their checksum. */
#pragma once

#include "packet.h"

#define UB_WIRE __attribute__((packed, may_alias))

enum { UB_ICMP = 1, UB_TCP = 6, UB_UDP = 17 };

struct ub_ethernet {
    uint8_t destination[6];
    uint8_t source[6];
    uint16_t type;
} UB_WIRE;

struct ub_ip {
    uint8_t words : 4;
    uint8_t version : 4;
    uint8_t service;
    uint16_t length;
    uint16_t id;
    uint16_t fragment;
    uint8_t ttl;
    uint8_t protocol;
    uint16_t checksum;
    uint32_t source;
    uint32_t destination;
} UB_WIRE;

struct ub_udp {
    uint16_t source;
    uint16_t destination;
    uint16_t length;
    uint16_t checksum;
} UB_WIRE;

/* To or from network order. */
static inline uint16_t ub_swap16(uint16_t number)
{
    return __builtin_bswap16(number);
}

/* NULL unless it is marked and its first 20 bytes are there. */
static inline struct ub_ip *ub_ip_of(const struct ub_packet *packet)
{
    return ub_has(packet, packet->ip, sizeof(struct ub_ip)) ? (struct ub_ip *)packet->ip : NULL;
}

/* What follows the IP header. NULL unless `size` bytes of it are there. */
static inline void *ub_transport_of(const struct ub_packet *packet, size_t size)
{
    const struct ub_ip *ip = ub_ip_of(packet);
    uint8_t *start = ip && ip->words >= 5 ? packet->ip + (size_t)4 * ip->words : NULL;
    return ub_has(packet, start, size) ? start : NULL;
}

/* Adds bytes to a checksum that is being made. Only the last piece may have an odd size. */
static inline uint64_t ub_sum(const void *start, size_t size, uint64_t sum)
{
    const uint8_t *bytes = start;
    for (; size >= 4; size -= 4, bytes += 4)
        sum += *(const ub_box_u32 *)bytes;
    for (size_t i = 0; i < size; i++)
        sum += (uint32_t)bytes[i] << 8 * i;
    return sum;
}

/* As a header holds it. It is 0 for a sum that includes a correct checksum. */
static inline uint16_t ub_checksum(uint64_t sum)
{
    sum = (sum >> 32) + (uint32_t)sum;
    sum = (sum >> 16) + (uint16_t)sum;
    sum = (sum >> 16) + (uint16_t)sum;
    return ~((sum >> 16) + sum);
}
