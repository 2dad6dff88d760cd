/* A pipeline: a flat graph of elements, in the order in which packets flow.
 *
 * Packets move in waves of up to 64. Each has a slot, and a batch is a mask of slots. The first
 * element that has packets waiting always runs next, so paths that part and meet again are merged
 * by an OR, in the packets' own order. */
#pragma once

#include "devices.h"
#include "outbox.h"
#include "packet.h"
#include "sizes.h"

struct ub_output {
    uint64_t batch; /* what the running element has routed here so far */
    uint64_t packets;
    uint32_t element;
    uint32_t port;
};

/* The starts of the last packets on which a program has faulted. */
struct ub_faulted {
    uint64_t count;
    struct ub_copy {
        uint32_t size;
        uint8_t bytes[UB_MAX_FRAME];
    } copies[UB_KEPT_FAULTS];
};

struct ub_element {
    const struct ub_element_class *class;
    struct ub_pipeline *pipeline;
    void *state;
    struct ub_extension *extension; /* its program, if it has one */
    uint64_t waiting;
    uint64_t packets;
    struct ub_output *outputs;
    uint32_t output_count;
    uint32_t input_count;
    uint64_t due;
    bool blocked; /* a Queue in front of it should keep its packets */

    struct ub_element *next_task;
    struct ub_span settings;
    void *block;
    uint64_t lost_lines;
    const struct ub_faulted *faulted; /* if it has a program */
    struct ub_drops {
        const char *reason;
        uint64_t count;
    } drops[12];
};

struct ub_pipeline {
    struct ub_pool pool;
    struct ub_packet *slots[UB_BATCH];
    struct ub_packets sent;
    uint32_t routed_count;
    uint32_t routed[UB_BATCH + 1]; /* the running element's outputs that have a batch */
    uint32_t cursor;               /* no element before this has packets that may run */
    uint32_t depth;
    uint32_t spare_sends;
    uint64_t ready[UB_MAX_ELEMENTS / 64]; /* a bit for each element with packets waiting */

    uint64_t now;   /* the time that programs see, at the start of this poll */
    uint64_t epoch; /* added to that, it gives the time since 1970 */
    bool congested; /* a device cannot keep up, so sources should wait */
    uint32_t stops; /* how many sources have asked the host to stop */
    struct ub_element *tasks;
    /* Work that may yield, which an element leaves for a moment when no command is under way. */
    void (*job)(struct ub_element *element);
    struct ub_element *job_owner;
    struct ub_timing {
        uint64_t polled;     /* when the last poll ended, if the port was not to sleep then */
        uint64_t worked;     /* when packets last moved */
        uint64_t busy_ns;    /* spent on waves */
        uint64_t longest_ns; /* between two polls, since the host last asked */
    } timing;

    struct unibpf *runtime;
    struct ub_box *box;
    void *bundle;
    struct ub_span notes;
    struct ub_device devices[UNIBPF_MAX_DEVICES];
    struct ub_outbox outbox;
    uint32_t count;
    struct ub_element elements[];
};

/* ---- load.c ---- */

/* Takes over a block of ub_allocate. On failure nothing in the guest has changed. */
bool ub_pipeline_load(struct unibpf *runtime, struct ub_span bundle, struct ub_text *error);
/* It may be NULL. Its devices must never have been opened, or the guest be about to end. */
void ub_pipeline_destroy(struct ub_pipeline *pipeline);

/* ---- poll.c ---- */

/* Runs devices and tasks once. Returns how many nanoseconds may pass until it is needed again. */
uint64_t ub_pipeline_step(struct ub_pipeline *pipeline);
void ub_pipeline_run_job(struct ub_pipeline *pipeline);

/* ---- wave.c ---- */

/* Takes up to 64 packets from the list, hands them to `first`, and runs until all are at rest. */
void ub_wave(struct ub_element *element, struct ub_packets *list,
             void (*first)(struct ub_element *, uint64_t batch));
/* The usual `first`: each leaves the element by the output in its `port`. */
void ub_emit(struct ub_element *element, uint64_t batch);
/* Has the earlier slots finish, and then the packets of ub_send go one by one through this slot. */
void ub_interpose(struct ub_element *element, uint64_t slot);
void ub_route_nowhere(struct ub_element *element, uint64_t batch);

static inline void ub_route(struct ub_element *element, uint32_t port, uint64_t batch)
{
    struct ub_pipeline *pipeline = element->pipeline;
    if (__builtin_expect(port >= element->output_count, 0)) {
        ub_route_nowhere(element, batch);
        return;
    }
    struct ub_output *output = &element->outputs[port];
    pipeline->routed[pipeline->routed_count] = port;
    pipeline->routed_count += batch && !output->batch;
    output->batch |= batch;
}
