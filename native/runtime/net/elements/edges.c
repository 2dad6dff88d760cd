/* Where packets enter and leave: FromDevice, ToDevice, FromDump, ToDump, Discard and Idle.
 * The host reads and writes the files. */
#include "net/element.h"

static bool want_device(struct ub_element *element, struct ub_text *error)
{
    uint64_t number = ub_number(element, "DEVICE");
    if (number >= UNIBPF_MAX_DEVICES)
        return ub_fail(error, "a guest has at most %u devices", UNIBPF_MAX_DEVICES);
    element->pipeline->devices[number].wanted = true;
    return true;
}

/* Its state is the next FromDevice of the same device. Each gets every frame. */
static bool start_from_device(struct ub_element *element, struct ub_text *error)
{
    if (!want_device(element, error))
        return false;
    struct ub_element **link = &element->pipeline->devices[ub_number(element, "DEVICE")].source;
    while (*link)
        link = (struct ub_element **)(*link)->state;
    *link = element;
    return true;
}

static bool start_to_device(struct ub_element *element, struct ub_text *error)
{
    *(uint32_t *)element->state = ub_number(element, "DEVICE");
    return want_device(element, error);
}

static bool is_behind(const struct ub_element *element)
{
    const struct ub_device *device = &element->pipeline->devices[*(uint32_t *)element->state];
    return device->backlog.count >= UB_MAX_BACKLOG - UB_BATCH;
}

UB_ELEMENT(to_device, element, packet)
{
    ub_device_send(element, *(uint32_t *)element->state, packet);
    if (is_behind(element)) {
        element->blocked = true;
        element->due = 0;
    }
    return UB_TAKEN;
}

static uint64_t watch_device(struct ub_element *element)
{
    element->blocked = is_behind(element);
    return element->blocked ? element->pipeline->now + UB_SECOND / 1000 : UB_NEVER;
}

UB_ELEMENT(from_dump, element, packet)
{
    return 0;
}

UB_ELEMENT(to_dump, element, packet)
{
    struct ub_pipeline *pipeline = element->pipeline;
    struct ub_record record = {packet->ns ? packet->ns : pipeline->epoch + pipeline->now,
                               ub_length(packet), packet->uncaptured, UB_FOR_FILE,
                               element - pipeline->elements};
    if (!ub_outbox_add(&pipeline->outbox, record, packet->data))
        return ub_drop(element, packet, UB_OUTBOX_FULL);
    return element->output_count ? 0 : ub_consume(element, packet);
}

UB_ELEMENT(discard, element, packet)
{
    return ub_drop(element, packet, "discarded");
}

static bool never_pull(struct ub_element *element, struct ub_text *error)
{
    element->blocked = true;
    element->due = UB_NEVER;
    return true;
}

const struct ub_element_class ub_edges_classes[] = {
    {"FromDevice", sizeof(struct ub_element *), start_from_device},
    {"ToDevice", sizeof(uint32_t), start_to_device, to_device, watch_device},
    {"FromDump", .handle = from_dump},
    {"ToDump", .handle = to_dump},
    {"Discard", .handle = discard},
    {"Idle", .start = never_pull, discard},
    {0},
};
