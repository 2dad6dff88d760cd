/* Packets, and the fixed pool that they come from.
 *
 * A packet's bytes lie in the pipeline's box, where a program may have changed any of them at any
 * time. Its record lies outside. So trust `data` and `end`, and check every length that comes from
 * the bytes, even if an earlier element has. */
#pragma once

#include "box.h"
#include "memory.h"
#include "text.h"

enum ub_packet_flag {
    UB_FIX_SOURCE = 1, /* for FixIPSrc */
    UB_BROADCAST = 2,  /* it came to a broadcast or multicast Ethernet address */
};

#define UB_NO_DEVICE UINT8_MAX

struct ub_packet {
    uint8_t *data;
    uint8_t *end;
    struct ub_packet *next;

    /* Click's annotations. A copy gets them all. The two headers are NULL until they are marked. */
    uint8_t *ip;
    uint8_t *ethernet;
    uint64_t ns;          /* since 1970 */
    uint32_t destination; /* an IP address, in network order */
    uint32_t uncaptured;  /* bytes that a capture file left out */
    uint8_t paint;
    uint8_t flags;
    uint8_t problem; /* for ICMPError: the offset of a bad parameter */
    uint8_t device;  /* that it came from */
    uint8_t laps;

    uint16_t port;  /* the input that it came in on, if the element has several */
    uint8_t *known; /* below this lie the bytes of earlier packets */
    uint8_t *floor;
    uint8_t *ceiling;
    uint8_t *home; /* where its data starts when it is new */
};

/* First in, first out. Zeroed, it is empty. */
struct ub_packets {
    struct ub_packet *first;
    struct ub_packet *last;
    uint32_t count;
};

struct ub_pool {
    struct ub_packet *all;
    struct ub_packet *free[2]; /* ordinary ones, and large ones */
    uint32_t count;
};

bool ub_pool_init(struct ub_pool *pool, struct ub_box *box, uint32_t ordinary, uint32_t large,
                  struct ub_text *error);
/* With `size` bytes, which the caller must fill. Returns NULL if no such buffer is free. */
struct ub_packet *ub_packet_new(struct ub_pool *pool, size_t size);
void ub_packet_free(struct ub_pool *pool, struct ub_packet *packet);
/* Its bytes, stripped headers and annotations. Returns NULL if no buffer is free. */
struct ub_packet *ub_packet_copy(struct ub_pool *pool, const struct ub_packet *packet);
/* All annotations but the two headers. */
void ub_packet_annotate_like(struct ub_packet *packet, const struct ub_packet *model);
/* Moves `data` back. Stripped bytes return, and others are zero. Fails if there is no room. */
bool ub_packet_unstrip(struct ub_packet *packet, size_t size);

static inline uint32_t ub_length(const struct ub_packet *packet)
{
    return packet->end - packet->data;
}

/* Whether the packet has `size` bytes from `at` on. `at` may be NULL, or lie past its end. */
static inline bool ub_has(const struct ub_packet *packet, const uint8_t *at, size_t size)
{
    return at && packet->end - at >= (ptrdiff_t)size;
}

/* Whether it lies in one of the few buffers for packets that are longer than a frame. */
static inline bool ub_is_large(const struct ub_packet *packet)
{
    return packet->ceiling - packet->floor > UNIBPF_PAGE;
}

static inline void ub_packet_strip(struct ub_packet *packet, size_t size)
{
    packet->data += ub_min(size, ub_length(packet));
}

static inline void ub_packets_add(struct ub_packets *list, struct ub_packet *packet)
{
    *(list->count++ ? &list->last->next : &list->first) = packet;
    list->last = packet;
}

/* Returns NULL if it is empty. */
static inline struct ub_packet *ub_packets_take(struct ub_packets *list)
{
    struct ub_packet *packet = list->count ? list->first : NULL;
    if (packet && --list->count)
        list->first = packet->next;
    return packet;
}
