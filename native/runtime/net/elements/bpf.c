/* The elements that run a program: BPFFilter, BPFClassifier, BPFRewriter and XDP; and Classifier
 * and IPClassifier, whose programs the host writes. They differ in what the program's result means.
 *
 * A packet goes on only if the program has said so. */
#include "extension.h"
#include "net/element.h"
#include "runtime.h"

enum { XDP_ABORTED, XDP_DROP, XDP_PASS, XDP_TX };

struct bpf {
    uint32_t (*decide)(struct ub_element *element, struct ub_packet *packet, uint32_t result);
    bool from_ip_header;    /* is where the program's data starts */
    struct ub_packets held; /* for a migration, and behind those that were */
    uint64_t left;          /* of the batch that is being run */
};

static const char aborted[] = "the program aborted";
static const char unknown[] = "the program's result has no meaning";

static uint32_t by_filter(struct ub_element *element, struct ub_packet *packet, uint32_t result)
{
    if (result == XDP_PASS)
        return 0;
    return ub_drop(element, packet, result == XDP_DROP ? "filtered" : result ? unknown : aborted);
}

static uint32_t by_xdp(struct ub_element *element, struct ub_packet *packet, uint32_t result)
{
    return result == XDP_TX ? 1 : by_filter(element, packet, result);
}

static uint32_t by_rewriter(struct ub_element *element, struct ub_packet *packet, uint32_t result)
{
    return result == 1 ? 0 : ub_drop(element, packet, result ? unknown : aborted);
}

static uint32_t by_number(struct ub_element *element, struct ub_packet *packet, uint32_t result)
{
    return ub_reject(element, packet, result, "no such output");
}

static uint32_t by_rules(struct ub_element *element, struct ub_packet *packet, uint32_t result)
{
    return ub_reject(element, packet, result, "filtered");
}

/* The program works on the packet where it lies. */
UB_INLINE uint32_t run_in_place(struct ub_run *run, struct ub_packet *packet, const uint8_t *data,
                                uint32_t port)
{
    uint8_t *box = run->box;
    struct ub_extent before = {packet->floor - box, data - box, data - box, packet->end - box,
                               packet->ceiling - box};
    run->packet = before;
    if (run->extension->type->id == UB_XDP)
        memcpy(box + UB_CONTEXT, (uint32_t[6]){before.data, before.end, before.data, port}, 24);
    else
        memcpy(box + UB_CONTEXT, (uint64_t[3]){before.data, before.end, port}, 24);

    uint32_t result = ub_run_execute(run);
    if (__builtin_expect(run->packet.data != before.data || run->packet.end != before.end, 0)) {
        packet->data = box + run->packet.data;
        packet->end = box + run->packet.end;
        packet->known = packet->data < packet->known ? packet->data : packet->known;
    }
    return result;
}

/* An unverified program has a box of its own, and gets a copy. Fails if the result does not fit. */
static bool run_apart(struct ub_run *run, struct ub_packet *packet, uint8_t *data, uint32_t port,
                      uint32_t *result)
{
    ub_run_prepare(run, (struct ub_span){data, packet->end - data}, port);
    *result = ub_run_execute(run);
    int64_t moved = (int64_t)run->packet.data - UB_PACKET_DATA;
    int64_t size = run->packet.end - run->packet.data;
    if (moved < packet->floor - data || moved + size > packet->ceiling - data)
        return false;
    packet->data = moved ? data + moved : packet->data;
    packet->end = (uint8_t *)memcpy(data + moved, run->box + run->packet.data, size) + size;
    packet->known = packet->data < packet->known ? packet->data : packet->known;
    return true;
}

/* A fault ends this at once, so it keeps its place in the element's state. */
static void run_rest(void *argument)
{
    struct ub_element *element = argument;
    struct ub_pipeline *pipeline = element->pipeline;
    struct ub_run *run = &element->extension->run;
    struct bpf *self = element->state;
    bool in_place = run->box == pipeline->box->base;
    for (uint64_t left = self->left; left; self->left = left &= left - 1) {
        struct ub_packet *packet = pipeline->slots[__builtin_ctzll(left)];
        uint8_t *data = self->from_ip_header ? packet->ip : packet->data;
        uint32_t port = element->input_count > 1 ? packet->port : 0;
        uint32_t result = 0;
        if (!ub_has(packet, data, 0)) {
            ub_drop(element, packet, "no IP header");
            continue;
        }
        if (in_place) {
            result = run_in_place(run, packet, data, port);
        } else if (!run_apart(run, packet, data, port, &result)) {
            ub_drop(element, packet, "too long");
            continue;
        }
        port = self->decide(element, packet, result);
        if (port != UB_TAKEN)
            ub_route(element, port, left & -left);
    }
}

static void run_batch(struct ub_element *element, uint64_t batch)
{
    struct ub_pipeline *pipeline = element->pipeline;
    struct bpf *self = element->state;
    bool busy = ub_set_busy(true);
    for (self->left = batch; !ub_run_guarded(&element->extension->run, run_rest, element);
         self->left &= self->left - 1) {
        struct ub_packet *packet = pipeline->slots[__builtin_ctzll(self->left)];
        struct ub_record copy = {packet->ns, ub_length(packet), 0, UB_FAULTED,
                                 element - pipeline->elements};
        ub_run_record_fault(&element->extension->run);
        ub_outbox_add(&pipeline->outbox, copy, packet->data);
        ub_drop(element, packet, "the program faulted");
    }
    ub_set_busy(busy);
}

/* Past the limit the migration is given up. The queue has some more room, for the time that it
 * takes to drain. */
UB_ELEMENT(hold, element, packet)
{
    struct bpf *self = element->state;
    element->due = 0;
    if (self->held.count >= UB_MAX_HELD)
        element->extension->held_until = 0;
    if (self->held.count >= UB_MAX_HELD + UB_MAX_BACKLOG)
        return ub_drop(element, packet, "too many waited for a migration");
    ub_packets_add(&self->held, packet);
    return UB_TAKEN;
}

static void handle(struct ub_element *element, uint64_t batch)
{
    const struct bpf *self = element->state;
    (element->extension->held_until || self->held.count ? hold : run_batch)(element, batch);
}

static bool has_room(const struct ub_pipeline *pipeline)
{
    for (size_t i = 0; i < UB_COUNT(pipeline->devices); i++)
        if (pipeline->devices[i].backlog.count)
            return false;
    return !ub_outbox_is_filling(&pipeline->outbox);
}

/* At least twice as many as a device brings meanwhile, so that it catches up. */
static uint64_t release(struct ub_element *element)
{
    const struct ub_pipeline *pipeline = element->pipeline;
    struct ub_extension *extension = element->extension;
    struct bpf *self = element->state;
    if (extension->held_until && unibpf_port_monotonic_ns() > extension->held_until)
        extension->held_until = 0;
    if (extension->held_until)
        return pipeline->now + UB_SECOND / 100;
    for (int i = 0; self->held.count && !pipeline->congested && (i < 2 || has_room(pipeline)); i++)
        ub_wave(element, &self->held, run_batch);
    return self->held.count ? 0 : UB_NEVER;
}

static void report(const struct ub_element *element, struct ub_text *text)
{
    const struct bpf *self = element->state;
    if (self->held.count)
        ub_print(text, "%u held\n", self->held.count);
}

static bool start(struct ub_element *element, struct ub_text *error);

#define PROGRAM sizeof(struct bpf), start, handle, release, report

const struct ub_element_class ub_bpf_classes[] = {
    {"XDP", PROGRAM},
    {"BPFFilter", PROGRAM},
    {"BPFRewriter", PROGRAM},
    {"BPFClassifier", PROGRAM},
    {"Classifier", PROGRAM},
    {"IPClassifier", PROGRAM},
    {0},
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    static const struct bpf states[] = {{by_xdp},      {by_filter},
                                        {by_rewriter}, {by_number},
                                        {by_rules},    {by_rules, .from_ip_header = true}};
    size_t row = element->class - ub_bpf_classes;
    const char *type = row ? "bpffilter" : "xdp";
    *(struct bpf *)element->state = states[row];
    return (element->extension && element->extension->type == ub_type_named(type)) ||
           ub_fail(error, "%s takes a program of the type %s", element->class->name, type);
}
