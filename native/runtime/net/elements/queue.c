/* Queue: keeps up to CAPACITY packets while the element that pulls from it, SINK, cannot take them.
 * At other times packets go straight through, so the guest needs no pull of its own. */
#include "net/element.h"

struct queue {
    const struct ub_element *sink;
    struct ub_packets packets;
    uint32_t capacity;
    uint32_t highest;
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct queue *queue = element->state;
    queue->sink =
        &element->pipeline->elements[ub_number(element, "SINK") % element->pipeline->count];
    queue->capacity = ub_number(element, "CAPACITY");
    return true;
}

UB_ELEMENT(enqueue, element, packet)
{
    struct queue *queue = element->state;
    if (!queue->packets.count && !queue->sink->blocked)
        return 0;
    if (queue->packets.count >= queue->capacity)
        return ub_reject(element, packet, 1, "the queue is full");
    ub_packets_add(&queue->packets, packet);
    queue->highest += queue->packets.count > queue->highest;
    element->due = 0;
    return UB_TAKEN;
}

static uint64_t dequeue(struct ub_element *element)
{
    struct queue *queue = element->state;
    for (int i = 0; i < UB_BATCH && queue->packets.count && !queue->sink->blocked; i++)
        ub_send(element, 0, ub_packets_take(&queue->packets));
    if (!queue->packets.count)
        return UB_NEVER;
    return queue->sink->blocked ? queue->sink->due : 0;
}

static void report(const struct ub_element *element, struct ub_text *text)
{
    const struct queue *queue = element->state;
    ub_print(text, "%u length\n%u highwater_length\n", queue->packets.count, queue->highest);
}

const struct ub_element_class ub_queue_classes[] = {
    {"Queue", sizeof(struct queue), start, enqueue, dequeue, report},
    {0},
};
