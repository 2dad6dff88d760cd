/* The flows that a rewriter knows: a fixed number of them, each found from either direction.
 * A flow stays until its time is up, however full the table is. */
#pragma once

#include "maps/hash.h"
#include "maps/map.h"

/* As packets of one direction have it, in network order. A ping has its identifier as both ports.
 */
union ub_flow_id {
    struct {
        uint32_t source;
        uint32_t destination;
        uint16_t source_port;
        uint16_t destination_port;
        uint16_t protocol;
        uint16_t is_echo_reply;
    };
    uint64_t words[2];
};

enum ub_direction { UB_FORWARD, UB_REPLY };

struct ub_flow {
    union ub_flow_id ids[2]; /* by direction, before they are rewritten */
    uint64_t expires;
    uint32_t next_free;
    uint16_t outputs[2];
    bool used;
    /* What its timeout depends on. The first two have a bit for each direction. */
    uint8_t carried;
    uint8_t closed;
    uint8_t packets;
} __attribute__((aligned(64)));

struct ub_flows {
    struct ub_map index; /* from an id to twice its flow's number, plus its direction */
    struct ub_flow *all;
    uint32_t capacity;
    uint32_t count;
    uint32_t fresh; /* how many of `all` were ever used */
    uint32_t free;  /* the last that was given back, if count < fresh */
    uint32_t hand;  /* where the sweep goes on */
};

struct ub_element;

/* Takes the element's memory. */
bool ub_flows_init(struct ub_flows *flows, uint32_t capacity, struct ub_element *element,
                   struct ub_text *error);
/* Neither id may be in the table. Returns NULL if it is full. */
struct ub_flow *ub_flows_add(struct ub_flows *flows, const union ub_flow_id ids[2]);
void ub_flows_remove(struct ub_flows *flows, struct ub_flow *flow);
/* Removes some flows whose time is up, and returns when to call it again. */
uint64_t ub_flows_sweep(struct ub_flows *flows, uint64_t now);

/* Returns NULL unless a flow has this id and still has time. */
static inline struct ub_flow *ub_flows_find(struct ub_flows *flows, const union ub_flow_id *id,
                                            uint64_t now, enum ub_direction *direction)
{
    struct ub_layout index = flows->index.layout;
    index.key_size = sizeof(*id); /* as a constant, it unrolls the lookup's loops */
    uint32_t value = ub_hash_lookup(&index, id->words);
    if (!value)
        return NULL;
    uint32_t number = *ub_word(index.box, value);
    struct ub_flow *flow = &flows->all[number / 2];
    *direction = number % 2;
    if (__builtin_expect(flow->expires > now, 1))
        return flow;
    ub_flows_remove(flows, flow);
    return NULL;
}
