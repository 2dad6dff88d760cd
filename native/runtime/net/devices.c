#include "element.h"

enum {
    ETHERNET_HEADER = 14,
    PORT_HEADROOM = 32,
    /* Sources wait for a device that is slow, but not for one that has stopped for this long. */
    STALLED_NS = 1000 * 1000 * 1000,
    /* Whenever QEMU gets buffers, it reads all that it can, and queues the excess without a
     * limit. So it gets more at a time than one read of a cable brings (unibpf/net/cable.py). */
    REFILL = UNIBPF_MAX_LENT / 2,
    RETRY_NS = 100 * 1000,
    TASKS = 1 << UNIBPF_MAX_DEVICES, /* among the bits of devices: every other source */
};

static struct unibpf_frame frame_of(const struct ub_pool *pool, const struct ub_packet *packet)
{
    return (struct unibpf_frame){packet->data, ub_length(packet), packet - pool->all};
}

/* Offers the front of a list, and removes those that the device takes. */
static size_t lend(struct ub_pipeline *pipeline, uint32_t number, enum unibpf_direction direction,
                   struct ub_packets *list)
{
    struct unibpf_frame frames[UNIBPF_MAX_LENT];
    uint32_t *lent = &pipeline->devices[number].lent[direction];
    size_t count = ub_min(list->count, UNIBPF_MAX_LENT - *lent);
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
            if (frames[i].size != UNIBPF_NO_FRAME)
                ub_drop(pipeline->devices[number].source, NULL, "too long");
            ub_packet_free(&pipeline->pool, packet);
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
    uint32_t room = UNIBPF_MAX_LENT - pipeline->devices[number].lent[UNIBPF_RECEIVE];
    struct ub_packets empty = {0};
    if (room < REFILL)
        return;
    for (struct ub_packet *packet = NULL;
         empty.count < room && (packet = ub_packet_new(&pipeline->pool, UB_MAX_FRAME));)
        ub_packets_add(&empty, packet);
    lend(pipeline, number, UNIBPF_RECEIVE, &empty);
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

    device->feeders |= packet->device < UNIBPF_MAX_DEVICES ? 1U << packet->device : 0;

    /* A large buffer spans pages, and many headers may have used up the room in front. */
    if (ub_is_large(packet) || packet->data - packet->floor < PORT_HEADROOM) {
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

/* Returns how long it can do without. A slow device holds up only those that feed it, as long as it
 * has room, or two VMs that flood each other would each wait for the other. */
static uint64_t transmit(struct ub_pipeline *pipeline, uint32_t number)
{
    struct ub_device *device = &pipeline->devices[number];
    struct ub_packets done = {0};
    while (take(pipeline, number, UNIBPF_SEND, &done))
        free_all(pipeline, &done);
    bool progressed = lend(pipeline, number, UNIBPF_SEND, &device->backlog);
    if (!device->backlog.count) {
        device->progressed = device->feeders = device->holds_up = 0;
        return UB_NEVER;
    }
    uint64_t now = unibpf_port_monotonic_ns();
    device->progressed = progressed || !device->progressed ? now : device->progressed;
    if (now - device->progressed >= STALLED_NS) {
        device->holds_up = 0;
        return UB_NEVER;
    }
    bool has_room = device->backlog.count <= UB_MAX_BACKLOG - UB_BATCH;
    device->holds_up = has_room ? device->feeders | TASKS : UINT32_MAX;
    return device->progressed + STALLED_NS - now;
}

/* Returns a bit for each device that must wait. */
static uint32_t transmit_all(struct ub_pipeline *pipeline, uint64_t *sleep)
{
    uint32_t held = 0;
    for (uint32_t i = 0; i < UNIBPF_MAX_DEVICES; i++) {
        if (pipeline->devices[i].backlog.count)
            *sleep = ub_min(*sleep, transmit(pipeline, i));
        held |= pipeline->devices[i].holds_up;
    }
    return held;
}

/* It goes first, or one busy device could keep a slow output to itself. */
static uint32_t after_last_served(const struct ub_pipeline *pipeline)
{
    uint32_t last = 0;
    for (uint32_t i = 1; i < UNIBPF_MAX_DEVICES; i++)
        last = pipeline->devices[i].served > pipeline->devices[last].served ? i : last;
    return last + 1;
}

uint64_t ub_devices_poll(struct ub_pipeline *pipeline)
{
    uint64_t sleep = UB_NEVER;
    uint32_t held = transmit_all(pipeline, &sleep);
    uint32_t first = after_last_served(pipeline);
    for (uint32_t step = 0; step < UNIBPF_MAX_DEVICES; step++) {
        uint32_t i = (first + step) % UNIBPF_MAX_DEVICES;
        struct ub_packets frames = {0};
        if (!pipeline->devices[i].open || !pipeline->devices[i].source || held >> i & 1)
            continue;
        if (take(pipeline, i, UNIBPF_RECEIVE, &frames)) {
            ub_device_receive(pipeline, i, &frames);
            held = transmit_all(pipeline, &sleep);
            pipeline->devices[i].served = pipeline->timing.worked;
            sleep = 0;
        }
        bool had_buffers = pipeline->devices[i].lent[UNIBPF_RECEIVE];
        refill(pipeline, i);
        /* If it had none it was not asked for frames, so none would end the sleep. */
        if (!had_buffers || pipeline->devices[i].lent[UNIBPF_RECEIVE] < REFILL)
            sleep = ub_min(sleep, RETRY_NS);
    }
    bool was_congested = pipeline->congested;
    pipeline->congested = held;
    return was_congested && !held ? 0 : sleep;
}
