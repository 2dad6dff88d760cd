/* All that an element needs. To add a class, write it in a file under elements/, list that file's
 * table in elements/classes.c, and read its arguments in unibpf/net/elements.
 *
 * A class gets packets one at a time, and for each returns an output or UB_TAKEN:
 *
 *     UB_ELEMENT(strip, element, packet)
 *     {
 *         ub_packet_strip(packet, *(uint32_t *)element->state);
 *         return 0;
 *     }
 *
 * No other element runs meanwhile. Packets reach each element in the order that Click's would,
 * except inside a cycle of the graph. */
#pragma once

#include "pipeline.h"

#define UB_SECOND ((uint64_t)1000 * 1000 * 1000)
#define UB_NEVER UINT64_MAX
/* The element has dropped, freed, kept or sent the packet. */
#define UB_TAKEN UINT32_MAX

struct ub_element_class {
    const char *name;
    size_t state_size;
    /* Each of these may be NULL. The first reads the settings; all elements have their state by
     * then, but others may not have started. */
    bool (*start)(struct ub_element *element, struct ub_text *error);
    void (*handle)(struct ub_element *element, uint64_t batch);
    /* Runs once `pipeline->now` has reached `element->due`, which starts at 0. It may send
     * packets, and returns when it is next due. */
    uint64_t (*task)(struct ub_element *element);
    /* Writes its own counters, as lines of "NUMBER NAME". */
    void (*report)(const struct ub_element *element, struct ub_text *text);
};

/* Each file under elements/ has one such table, which ends with an empty row. */
const struct ub_element_class *ub_element_class_named(struct ub_span name);

/* ---- Settings, by the names that the host gives them ---- */

/* Its start is NULL if there is none. The bytes are aligned to 8, and last as the pipeline does. */
struct ub_span ub_setting(const struct ub_element *element, const char *name);
/* 0 if there is none. */
uint64_t ub_number(const struct ub_element *element, const char *name);
/* For an address. Returns false, and leaves `to` alone, unless there is one of this size. */
bool ub_setting_copy(const struct ub_element *element, const char *name, void *to, size_t size);
/* Zeroed memory that is freed with the pipeline, for `start` to take once. NULL if there is none.
 */
void *ub_element_allocate(struct ub_element *element, size_t size, struct ub_text *error);

/* ---- What to do with a packet ---- */

/* Counts it under a string constant such as "bad checksum", and returns UB_TAKEN. The packet may
 * be NULL, for one that could not be made. */
uint32_t ub_drop(struct ub_element *element, struct ub_packet *packet, const char *reason);
#define UB_NO_BUFFER "no free buffer"

/* For a packet whose journey ends as it should. */
static inline uint32_t ub_consume(struct ub_element *element, struct ub_packet *packet)
{
    ub_packet_free(&element->pipeline->pool, packet);
    return UB_TAKEN;
}

/* To this output if it is connected, or else dropped. */
static inline uint32_t ub_reject(struct ub_element *element, struct ub_packet *packet,
                                 uint32_t port, const char *reason)
{
    return port < element->output_count ? port : ub_drop(element, packet, reason);
}

/* For a task, or to make several packets of one. They leave in this order once the element has
 * returned, and it must then return UB_TAKEN. */
static inline void ub_send(struct ub_element *element, uint32_t port, struct ub_packet *packet)
{
    packet->port = port;
    ub_packets_add(&element->pipeline->sent, packet);
}

void ub_send_copy(struct ub_element *element, uint32_t port, const struct ub_packet *packet);
/* Hands the host a line of text, without its end. The packet goes on even if the line is lost. */
void ub_say(struct ub_element *element, const struct ub_text *line);

/* ---- The loop around a class's function ---- */

/* For a class that sends nearly all packets to output 0. */
#define UB_ELEMENT(name, element, packet) UB_DEFINE_HANDLER(name, element, packet, false)
/* For one that chooses among its outputs. */
#define UB_SWITCH(name, element, packet) UB_DEFINE_HANDLER(name, element, packet, true)

#define UB_INLINE static inline __attribute__((always_inline))
#define UB_DEFINE_HANDLER(name, element, packet, switches)                                         \
    UB_INLINE uint32_t name##_one(struct ub_element *, struct ub_packet *);                        \
    static void name(struct ub_element *self, uint64_t batch)                                      \
    {                                                                                              \
        ub_each(self, batch, name##_one, switches);                                                \
    }                                                                                              \
    UB_INLINE uint32_t name##_one(struct ub_element *element, struct ub_packet *packet)

UB_INLINE void ub_each(struct ub_element *element, uint64_t batch,
                       uint32_t (*handle)(struct ub_element *, struct ub_packet *), bool switches)
{
    struct ub_pipeline *pipeline = element->pipeline;
    uint64_t passed = 0;
    for (; batch; batch &= batch - 1) {
        uint64_t slot = batch & -batch;
        uint32_t port = handle(element, pipeline->slots[__builtin_ctzll(batch)]);
        if (!switches && __builtin_expect(!port, 1)) {
            passed |= slot;
        } else if (port != UB_TAKEN) {
            ub_route(element, port, slot);
        } else if (pipeline->sent.count) {
            ub_route(element, 0, passed);
            passed = 0;
            ub_interpose(element, slot);
        }
    }
    ub_route(element, 0, passed);
}
