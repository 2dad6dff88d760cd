/* Moves one wave of packets through the graph. */
#include "element.h"

/* These bound a graph that copies packets without end. */
enum { MAX_DEPTH = 128, SENDS_A_WAVE = 1 << 20 };

#define EACH_SLOT(rest, batch) for (uint64_t rest = (batch); rest; rest &= rest - 1)

static struct ub_packet *first_of(const struct ub_pipeline *pipeline, uint64_t batch)
{
    return pipeline->slots[__builtin_ctzll(batch)];
}

/* gcc would call its own library for __builtin_popcountll. */
static uint32_t count_slots(uint64_t batch)
{
    batch -= batch >> 1 & 0x5555555555555555;
    batch = (batch & 0x3333333333333333) + (batch >> 2 & 0x3333333333333333);
    return ((batch + (batch >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

uint32_t ub_drop(struct ub_element *element, struct ub_packet *packet, const char *reason)
{
    struct ub_drops *drops = element->drops;
    while (drops->reason && drops->reason != reason &&
           drops < &element->drops[UB_COUNT(element->drops) - 1])
        drops++;
    drops->reason = !drops->reason || drops->reason == reason ? reason : "several other reasons";
    drops->count++;
    return packet ? ub_consume(element, packet) : UB_TAKEN;
}

void ub_send_copy(struct ub_element *element, uint32_t port, const struct ub_packet *packet)
{
    struct ub_packet *copy = ub_packet_copy(&element->pipeline->pool, packet);
    if (copy)
        ub_send(element, port, copy);
    else
        ub_drop(element, NULL, UB_NO_BUFFER);
}

void ub_route_nowhere(struct ub_element *element, uint64_t batch)
{
    EACH_SLOT(rest, batch)
    ub_drop(element, first_of(element->pipeline, rest), "no such output");
}

static void deliver(struct ub_element *from, struct ub_output *output)
{
    struct ub_pipeline *pipeline = from->pipeline;
    struct ub_element *to = &pipeline->elements[output->element];
    uint64_t batch = output->batch;
    output->batch = 0;
    EACH_SLOT(rest, to <= from ? batch : 0)
    if (++first_of(pipeline, rest)->laps > UB_MAX_LAPS) {
        ub_drop(from, first_of(pipeline, rest), "caught in a cycle");
        batch ^= rest & -rest;
    }
    EACH_SLOT(rest, to->input_count > 1 ? batch : 0)
    first_of(pipeline, rest)->port = output->port;

    uint32_t count = count_slots(batch);
    output->packets += count;
    to->packets += count;
    to->waiting |= batch;
    pipeline->ready[output->element / 64] |= (uint64_t)1 << output->element % 64;
    pipeline->cursor = ub_min(pipeline->cursor, output->element);
}

static void flush(struct ub_element *element)
{
    struct ub_pipeline *pipeline = element->pipeline;
    while (pipeline->routed_count)
        deliver(element, &element->outputs[pipeline->routed[--pipeline->routed_count]]);
}

/* Runs elements until none of these slots is waiting anywhere. */
static void settle(struct ub_pipeline *pipeline, uint64_t slots)
{
    for (pipeline->cursor = 0; pipeline->cursor < pipeline->count;) {
        uint32_t at = pipeline->cursor;
        uint64_t ready = pipeline->ready[at / 64] >> at % 64;
        if (!ready) {
            pipeline->cursor = (at | 63) + 1;
            continue;
        }
        at += __builtin_ctzll(ready);
        pipeline->cursor = at + 1;
        struct ub_element *element = &pipeline->elements[at];
        uint64_t batch = element->waiting & slots;
        element->waiting ^= batch;
        pipeline->ready[at / 64] ^= (uint64_t)!element->waiting << at % 64;
        if (batch) {
            element->class->handle(element, batch);
            flush(element);
        }
    }
    pipeline->cursor = 0;
}

void ub_interpose(struct ub_element *element, uint64_t slot)
{
    struct ub_pipeline *pipeline = element->pipeline;
    struct ub_packets sent = pipeline->sent;
    pipeline->sent.count = 0;
    flush(element);
    bool allowed = ++pipeline->depth <= MAX_DEPTH && sent.count <= pipeline->spare_sends;
    pipeline->spare_sends -= allowed ? sent.count : 0;

    for (struct ub_packet *packet = NULL; (packet = ub_packets_take(&sent));) {
        if (!allowed) {
            ub_drop(element, packet, "copied too often");
            continue;
        }
        pipeline->slots[__builtin_ctzll(slot)] = packet;
        ub_route(element, packet->port, slot);
        flush(element);
        if (sent.count) /* the last one can stay with the wave */
            settle(pipeline, slot | (slot - 1));
    }
    pipeline->depth--;
}

void ub_emit(struct ub_element *element, uint64_t batch)
{
    EACH_SLOT(rest, batch)
    ub_route(element, first_of(element->pipeline, rest)->port, rest & -rest);
}

void ub_wave(struct ub_element *element, struct ub_packets *list,
             void (*first)(struct ub_element *, uint64_t batch))
{
    struct ub_pipeline *pipeline = element->pipeline;
    uint32_t count = ub_min(list->count, UB_BATCH);
    if (!count)
        return;
    uint64_t start = unibpf_port_monotonic_ns();
    for (uint32_t i = 0; i < count; i++)
        pipeline->slots[i] = ub_packets_take(list);
    element->packets += element->input_count ? 0 : count;
    pipeline->spare_sends = SENDS_A_WAVE;
    first(element, UINT64_MAX >> (UB_BATCH - count));
    flush(element);
    settle(pipeline, UINT64_MAX);
    pipeline->timing.worked = unibpf_port_monotonic_ns();
    pipeline->timing.busy_ns += pipeline->timing.worked - start;
}
