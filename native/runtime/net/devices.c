#include "element.h"

enum {
    ETHERNET_HEADER = 14,
    PORT_HEADROOM = 32,
    /* Sources wait for a device that is slow, but not for one that has stopped for this long. */
    STALLED_NS = 20 * 1000 * 1000,
    RETRY_NS = 100 * 1000,
};

static struct unibpf_frame frame_of(const struct ub_pool *pool, const struct ub_packet *packet)
{
    return (struct unibpf_frame){packet->data, ub_length(packet), packet - pool->all};
}

/* Offers a batch from the front of a list, and removes those that the device takes. */
static size_t lend(struct ub_pipeline *pipeline, uint32_t number, enum unibpf_direction direction,
                   struct ub_packets *list)
{
    struct unibpf_frame frames[UB_BATCH];
    uint32_t *lent = &pipeline->devices[number].lent[direction];
    size_t count = ub_min(ub_min(list->count, UB_BATCH), UNIBPF_MAX_LENT - *lent);
    const struct ub_packet *packet = list->first;
    for (size_t i = 0; i < count; i++, packet = packet->next)
        frames[i] = frame_of(&pipeline->pool, packet);
    count = count ? unibpf_port_net_lend(number, direction, frames, count) : 0;
    for (size_t i = 0; i < count; i++)
        ub_packets_take(list);
    *lent += count;
    return count;
}

/* Returns how many came back. */
static size_t take(struct ub_pipeline *pipeline, uint32_t number, enum unibpf_direction direction,
                   struct ub_packets *list)
{
    struct unibpf_frame frames[UB_BATCH];
    uint32_t *lent = &pipeline->devices[number].lent[direction];
    size_t count = *lent ? unibpf_port_net_take(number, direction, frames, UB_BATCH) : 0;
    for (size_t i = 0; i < count; i++) {
        struct ub_packet *packet = &pipeline->pool.all[frames[i].tag];
        if (direction == UNIBPF_RECEIVE && frames[i].size > UB_MAX_FRAME) {
            ub_drop(pipeline->devices[number].source, packet, "too long");
            continue;
        }
        packet->end = direction == UNIBPF_RECEIVE ? packet->data + frames[i].size : packet->end;
        packet->ns = pipeline->epoch + pipeline->now;
        ub_packets_add(list, packet);
    }
    *lent -= count;
    return count;
}

static void free_all(struct ub_pipeline *pipeline, struct ub_packets *list)
{
    while (list->count)
        ub_packet_free(&pipeline->pool, ub_packets_take(list));
}

static void refill(struct ub_pipeline *pipeline, uint32_t number)
{
    struct ub_device *device = &pipeline->devices[number];
    struct ub_packets empty = {0};
    while (UNIBPF_MAX_LENT - device->lent[UNIBPF_RECEIVE] >= UB_BATCH && !empty.count) {
        for (struct ub_packet *packet = NULL;
             empty.count < UB_BATCH && (packet = ub_packet_new(&pipeline->pool, UB_MAX_FRAME));)
            ub_packets_add(&empty, packet);
        if (!lend(pipeline, number, UNIBPF_RECEIVE, &empty))
            break;
    }
    free_all(pipeline, &empty);
}

void ub_devices_open(struct ub_pipeline *pipeline)
{
    for (uint32_t i = 0; i < UNIBPF_MAX_DEVICES; i++)
        pipeline->devices[i].open = pipeline->devices[i].wanted && unibpf_port_net_open(i);
}

static void give_copies(struct ub_element *source, const struct ub_packets *frames)
{
    struct ub_packets copies = {0};
    const struct ub_packet *packet = frames->first;
    for (uint32_t i = 0; i < frames->count; i++, packet = packet->next) {
        struct ub_packet *copy = ub_packet_copy(&source->pipeline->pool, packet);
        if (copy)
            ub_packets_add(&copies, copy);
        else
            ub_drop(source, NULL, UB_NO_BUFFER);
    }
    ub_wave(source, &copies, ub_emit);
}

void ub_device_receive(struct ub_pipeline *pipeline, uint32_t number, struct ub_packets *frames)
{
    struct ub_element *source = pipeline->devices[number].source;
    struct ub_packets whole = {0};
    for (struct ub_packet *packet = NULL; (packet = ub_packets_take(frames));) {
        if (ub_length(packet) < ETHERNET_HEADER) {
            ub_drop(source, packet, "too short");
            continue;
        }
        packet->ethernet = packet->data;
        packet->device = number;
        packet->flags = packet->data[0] & 1 ? UB_BROADCAST : 0;
        ub_packets_add(&whole, packet);
    }
    for (; *(struct ub_element **)source->state; source = *(struct ub_element **)source->state)
        give_copies(source, &whole);
    ub_wave(source, &whole, ub_emit);
}

uint32_t ub_device_send(struct ub_element *element, uint32_t number, struct ub_packet *packet)
{
    struct ub_pipeline *pipeline = element->pipeline;
    struct ub_device *device = &pipeline->devices[number];
    struct ub_record record = {packet->ns, ub_length(packet), 0, UB_FOR_DEVICE, number};
    if (record.size < ETHERNET_HEADER || record.size > UB_MAX_FRAME)
        return ub_drop(element, packet, record.size > UB_MAX_FRAME ? "too long" : "too short");
    if (!device->open)
        return ub_outbox_add(&pipeline->outbox, record, packet->data)
                   ? ub_consume(element, packet)
                   : ub_drop(element, packet, UB_OUTBOX_FULL);
    if (device->backlog.count >= UB_MAX_BACKLOG)
        return ub_drop(element, packet, "the device is full");

    /* A large buffer spans pages, and many headers may have used up the room in front. */
    if (packet->ceiling - packet->floor > UNIBPF_PAGE ||
        packet->data - packet->floor < PORT_HEADROOM) {
        struct ub_packet *copy = ub_packet_new(&pipeline->pool, record.size);
        if (!copy)
            return ub_drop(element, packet, UB_NO_BUFFER);
        memcpy(copy->data, packet->data, record.size);
        ub_consume(element, packet);
        packet = copy;
    }
    ub_packets_add(&device->backlog, packet);
    return UB_TAKEN;
}

/* Returns whether it is slow, and has not stopped. */
static bool transmit(struct ub_pipeline *pipeline, uint32_t number)
{
    struct ub_device *device = &pipeline->devices[number];
    struct ub_packets done = {0};
    if (!device->backlog.count)
        return false;
    bool progressed = !device->progressed;
    while (take(pipeline, number, UNIBPF_SEND, &done))
        free_all(pipeline, &done);
    while (lend(pipeline, number, UNIBPF_SEND, &device->backlog))
        progressed = true;
    uint64_t now = device->backlog.count ? unibpf_port_monotonic_ns() : 0;
    device->progressed = progressed || !now ? now : device->progressed;
    return now && now - device->progressed < STALLED_NS;
}

uint64_t ub_devices_poll(struct ub_pipeline *pipeline)
{
    uint64_t sleep = UB_NEVER;
    for (uint32_t i = 0; i < UNIBPF_MAX_DEVICES && !pipeline->congested; i++) {
        struct ub_packets frames = {0};
        if (!pipeline->devices[i].open || !pipeline->devices[i].source)
            continue;
        if (take(pipeline, i, UNIBPF_RECEIVE, &frames)) {
            ub_device_receive(pipeline, i, &frames);
            sleep = 0;
        }
        refill(pipeline, i);
        sleep = pipeline->devices[i].lent[UNIBPF_RECEIVE] ? sleep : ub_min(sleep, RETRY_NS);
    }
    bool was_congested = pipeline->congested;
    pipeline->congested = false;
    for (uint32_t i = 0; i < UNIBPF_MAX_DEVICES; i++) {
        pipeline->congested |= transmit(pipeline, i);
        sleep = pipeline->devices[i].backlog.count ? ub_min(sleep, STALLED_NS) : sleep;
    }
    return pipeline->congested || was_congested ? 0 : sleep;
}
