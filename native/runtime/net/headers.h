/* The headers of Ethernet, IP, UDP and ICMP as they lie in a packet, and their checksum. */
#pragma once

#include "packet.h"
#include "sizes.h"

#define UB_WIRE __attribute__((packed, may_alias))

enum { UB_ICMP = 1, UB_TCP = 6, UB_UDP = 17 };
enum { UB_TYPE_IP = 0x0800, UB_TYPE_ARP = 0x0806, UB_TYPE_VLAN = 0x8100 };
enum { UB_DONT_FRAGMENT = 0x4000, UB_MORE_FRAGMENTS = 0x2000, UB_FRAGMENT_OFFSET = 0x1fff };
enum { UB_FIN = 1, UB_SYN = 2, UB_RST = 4, UB_PSH = 8, UB_ACK = 16 };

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

struct ub_icmp {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint32_t detail;
} UB_WIRE;

enum ub_icmp_type {
    UB_ECHO_REPLY = 0,
    UB_UNREACHABLE = 3,
    UB_SOURCE_QUENCH = 4,
    UB_REDIRECT = 5,
    UB_ECHO = 8,
    UB_TIME_EXCEEDED = 11,
    UB_PARAMETER_PROBLEM = 12,
};

/* Codes of UB_UNREACHABLE. */
enum { UB_NO_PROTOCOL = 2, UB_NO_PORT = 3, UB_NEEDS_FRAGMENTING = 4 };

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

/* ---- Buffers ---- */

/* Moves `data` back and returns it, for the caller to fill. NULL if there is no room. */
static inline void *ub_push(struct ub_packet *packet, size_t size)
{
    if ((size_t)(packet->data - packet->known) >= size && size + ub_length(packet) <= UB_MAX_FRAME)
        return packet->data -= size;
    return ub_packet_unstrip(packet, size) ? packet->data : NULL;
}
#define UB_NO_ROOM "no room in front"

static inline struct ub_ethernet *ub_push_ethernet(struct ub_packet *packet,
                                                   const struct ub_ethernet *header)
{
    packet->ethernet = ub_push(packet, sizeof(*header));
    return packet->ethernet ? memcpy(packet->ethernet, header, sizeof(*header)) : NULL;
}

/* ---- IP ---- */

static inline uint32_t ub_header_size(const struct ub_ip *ip)
{
    return 4 * ip->words;
}

/* NULL unless it is marked and all of it is there, with its options. */
static inline struct ub_ip *ub_whole_ip_of(const struct ub_packet *packet)
{
    return ub_transport_of(packet, 0) ? (struct ub_ip *)packet->ip : NULL;
}
#define UB_NO_IP "no IP header"

/* How many bytes follow a whole header, by its own account. Negative if they are not there. */
static inline int32_t ub_payload_size(const struct ub_packet *packet, const struct ub_ip *ip)
{
    int32_t length = ub_swap16(ip->length);
    return ub_has(packet, packet->ip, length) ? length - (int32_t)ub_header_size(ip) : -1;
}

/* In bytes. */
static inline uint32_t ub_fragment_offset(const struct ub_ip *ip)
{
    return 8 * (ub_swap16(ip->fragment) & UB_FRAGMENT_OFFSET);
}

static inline bool ub_is_fragment(const struct ub_ip *ip)
{
    return ip->fragment & ub_swap16(UB_MORE_FRAGMENTS | UB_FRAGMENT_OFFSET);
}

static inline bool ub_is_multicast(uint32_t address)
{
    return (address & 0xf0) == 0xe0;
}

/* Whether a setting that lists addresses has this one. */
static inline bool ub_is_among(uint32_t address, struct ub_span list)
{
    for (size_t i = 0; i < list.size / 4; i++)
        if (((const uint32_t *)list.start)[i] == address)
            return true;
    return false;
}

/* For a whole header. */
static inline void ub_set_ip_checksum(struct ub_ip *ip)
{
    ip->checksum = 0;
    ip->checksum = ub_checksum(ub_sum(ip, ub_header_size(ip), 0));
}

/* What a checksum becomes when one of its words changes. A wrong one stays wrong. */
static inline uint16_t ub_adjust(uint16_t checksum, uint16_t before, uint16_t after)
{
    uint32_t sum = (uint16_t)~checksum + (uint16_t)~before + after;
    sum = (sum >> 16) + (uint16_t)sum;
    return ~((sum >> 16) + sum);
}

/* ---- IP options ---- */

enum {
    UB_END_OF_OPTIONS = 0,
    UB_NO_OPERATION = 1,
    UB_RECORD_ROUTE = 7,
    UB_TIMESTAMP = 68,
    UB_LOOSE_ROUTE = 131,
    UB_STRICT_ROUTE = 137,
};

/* Start it as {ip}, with a whole header. */
struct ub_options {
    const struct ub_ip *ip;
    uint32_t at; /* among the options: the next one, or the one that is malformed */
    bool malformed;
};

/* The next option that has a length, in its second byte. NULL at the end, or at a bad length. */
static inline uint8_t *ub_next_option(struct ub_options *options)
{
    uint8_t *bytes = (uint8_t *)(options->ip + 1);
    uint32_t size = ub_header_size(options->ip) - sizeof(struct ub_ip);
    while (options->at < size && bytes[options->at] == UB_NO_OPERATION)
        options->at++;
    uint8_t *option = bytes + options->at;
    uint32_t left = size - options->at;
    if (!left || option[0] == UB_END_OF_OPTIONS)
        return NULL;
    options->malformed = left < 2 || option[1] < 2 || option[1] > left;
    if (options->malformed)
        return NULL;
    options->at += option[1];
    return option;
}

static inline bool ub_is_source_route(const uint8_t *option)
{
    return option[0] == UB_LOOSE_ROUTE || option[0] == UB_STRICT_ROUTE;
}

static inline bool ub_is_icmp_error(uint8_t type)
{
    return type == UB_UNREACHABLE || type == UB_SOURCE_QUENCH || type == UB_REDIRECT ||
           type == UB_TIME_EXCEEDED || type == UB_PARAMETER_PROBLEM;
}
