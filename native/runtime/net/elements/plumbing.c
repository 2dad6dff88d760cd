/* Elements that know nothing of protocols: Null, Strip, Unstrip, Paint, PaintTee, Tee, Counter,
 * RoundRobinSwitch and HashSwitch. */
#include "net/element.h"
#include "net/headers.h"

struct numbers {
    uint32_t offset;
    uint32_t length;
    uint32_t color;
    uint64_t count;
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    *(struct numbers *)element->state = (struct numbers){
        ub_number(element, "OFFSET"), ub_number(element, "LENGTH"), ub_number(element, "COLOR")};
    return true;
}

static struct numbers *numbers_of(const struct ub_element *element)
{
    return element->state;
}

static void null(struct ub_element *element, uint64_t batch)
{
    ub_route(element, 0, batch);
}

UB_ELEMENT(strip, element, packet)
{
    ub_packet_strip(packet, numbers_of(element)->length);
    return 0;
}

UB_ELEMENT(unstrip, element, packet)
{
    return ub_push(packet, numbers_of(element)->length) ? 0 : ub_drop(element, packet, UB_NO_ROOM);
}

UB_ELEMENT(paint, element, packet)
{
    packet->paint = numbers_of(element)->color;
    return 0;
}

UB_ELEMENT(paint_tee, element, packet)
{
    if (packet->paint != numbers_of(element)->color || element->output_count < 2)
        return 0;
    ub_send_copy(element, 1, packet);
    ub_send(element, 0, packet);
    return UB_TAKEN;
}

UB_ELEMENT(tee, element, packet)
{
    for (uint32_t port = 0; port + 1 < element->output_count; port++)
        ub_send_copy(element, port, packet);
    ub_send(element, element->output_count - 1, packet);
    return UB_TAKEN;
}

/* The copies go first, since the packet itself is what the puller gets back. */
UB_ELEMENT(pull_tee, element, packet)
{
    for (uint32_t port = 1; port < element->output_count; port++)
        ub_send_copy(element, port, packet);
    ub_send(element, 0, packet);
    return UB_TAKEN;
}

UB_ELEMENT(count, element, packet)
{
    numbers_of(element)->count += ub_length(packet);
    return 0;
}

static void report_counts(const struct ub_element *element, struct ub_text *text)
{
    ub_print(text, "%lu count\n%lu byte_count\n", element->packets, numbers_of(element)->count);
}

UB_SWITCH(round_robin, element, packet)
{
    uint32_t port = numbers_of(element)->count;
    numbers_of(element)->count = port + 1 < element->output_count ? port + 1 : 0;
    return port;
}

/* Click's hash: the sum of the bytes, folded once more for two, four or eight outputs. */
UB_SWITCH(hash_switch, element, packet)
{
    const struct numbers *range = numbers_of(element);
    uint32_t outputs = element->output_count;
    uint32_t sum = 0;
    if (!outputs || (uint64_t)range->offset + range->length > ub_length(packet))
        return 0;
    for (uint32_t i = 0; i < range->length; i++)
        sum += packet->data[range->offset + i];
    return (outputs == 2 || outputs == 4 || outputs == 8 ? sum ^ sum >> 4 : sum) % outputs;
}

#define NUMBERS sizeof(struct numbers), start

const struct ub_element_class ub_plumbing_classes[] = {
    {"Null", .handle = null},
    {"Strip", NUMBERS, strip},
    {"Unstrip", NUMBERS, unstrip},
    {"Paint", NUMBERS, paint},
    {"PaintTee", NUMBERS, paint_tee},
    {"Tee", .handle = tee},
    {"PullTee", .handle = pull_tee},
    {"Counter", NUMBERS, count, .report = report_counts},
    {"RoundRobinSwitch", NUMBERS, round_robin},
    {"HashSwitch", NUMBERS, hash_switch},
    {0},
};
