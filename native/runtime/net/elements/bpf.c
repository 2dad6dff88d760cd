/* The elements that run a program: BPFFilter, BPFClassifier, BPFRewriter and XDP; and Classifier
 * and IPClassifier, whose programs the host writes. They differ in what the program's result means.
 *
 * A packet goes on only if the program has said so. */
#include "extension.h"
#include "net/element.h"
#include "runtime.h"

struct bpf {
    uint32_t first;      /* the result for output 0. Below it, 0 aborts and 1 drops */
    const char *beyond;  /* why a packet is dropped if its result is past the last output */
    bool from_ip_header; /* is where the program's data starts */

    struct ub_packets held; /* for a migration, and behind those that were */
    uint32_t large_held;
    /* Of the batch that is being run. A fault ends the run at once, so they are kept here. */
    uint64_t left;
    uint64_t dropped;
    uint32_t results[UB_BATCH];
    struct ub_faulted faulted;
};

UB_INLINE void write_context(uint8_t *box, bool is_xdp, uint32_t data, uint32_t end, uint32_t port)
{
    if (is_xdp)
        memcpy(box + UB_CONTEXT, (uint32_t[6]){data, end, data, port}, 24);
    else
        memcpy(box + UB_CONTEXT, (uint64_t[3]){data, end, port}, 24);
}

/* The program works on the packet where it lies. */
UB_INLINE uint32_t run_in_place(struct ub_run *run, bool is_xdp, struct ub_packet *packet,
                                const uint8_t *data, uint32_t port)
{
    uint8_t *box = run->box;
    struct ub_extent before = {packet->floor - box, data - box, data - box, packet->end - box,
                               packet->ceiling - box};
    run->packet = before;
    write_context(box, is_xdp, before.data, before.end, port);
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
    if (data + moved > packet->end) /* the bytes that it has skipped are an earlier packet's */
        memset(packet->end, 0, data + moved - packet->end);
    packet->data = moved ? data + moved : packet->data;
    packet->end = (uint8_t *)memcpy(data + moved, run->box + run->packet.data, size) + size;
    packet->known = packet->data < packet->known ? packet->data : packet->known;
    return true;
}

static void drop_slot(struct ub_element *element, unsigned slot, const char *reason)
{
    ((struct bpf *)element->state)->dropped |= (uint64_t)1 << slot;
    ub_drop(element, element->pipeline->slots[slot], reason);
}

/* A program that calls no helper cannot move the packet or call another, so it needs less. */
enum way { BARE, IN_PLACE, APART };

UB_INLINE void run_each(struct ub_element *element, enum way way)
{
    struct ub_packet *const *slots = element->pipeline->slots;
    struct ub_extension *extension = element->extension;
    struct bpf *self = element->state;
    const struct ub_program *program = &extension->programs[0];
    ub_entry *entry = program->entry;
    uint8_t *box = extension->run.box;
    int64_t budget = extension->runtime->settings.budget;
    bool is_xdp = extension->type->id == UB_XDP;
    size_t start =
        self->from_ip_header ? offsetof(struct ub_packet, ip) : offsetof(struct ub_packet, data);
    uint32_t any_port = element->input_count > 1 ? UINT32_MAX : 0;

    for (uint64_t left = self->left; left; self->left = left &= left - 1) {
        unsigned slot = __builtin_ctzll(left);
        struct ub_packet *packet = slots[slot];
        uint8_t *data = *(uint8_t **)((uint8_t *)packet + start);
        uint32_t port = packet->port & any_port;
        if (!ub_has(packet, data, 0)) {
            drop_slot(element, slot, "no IP header");
        } else if (way == BARE) {
            write_context(box, is_xdp, data - box, packet->end - box, port);
            extension->history.runs++;
            self->results[slot] =
                entry(box, UB_CONTEXT, extension->run.table, budget, program).value;
        } else if (way == IN_PLACE) {
            self->results[slot] = run_in_place(&extension->run, is_xdp, packet, data, port);
        } else if (!run_apart(&extension->run, packet, data, port, &self->results[slot])) {
            drop_slot(element, slot, "too long");
        }
    }
}

static void run_rest(void *argument)
{
    struct ub_element *element = argument;
    if (element->extension->box != element->pipeline->box)
        run_each(element, APART);
    else if (element->extension->bundle.helper_count)
        run_each(element, IN_PLACE);
    else
        run_each(element, BARE);
}

static void route(struct ub_element *element, uint64_t batch)
{
    const struct bpf *self = element->state;
    uint64_t passed = 0;
    for (uint64_t rest = batch; rest; rest &= rest - 1)
        passed |= rest & -rest & -(uint64_t)(self->results[__builtin_ctzll(rest)] == self->first);
    passed = element->output_count ? passed : 0;
    ub_route(element, 0, passed);
    for (uint64_t rest = batch ^ passed; rest; rest &= rest - 1) {
        unsigned slot = __builtin_ctzll(rest);
        uint32_t result = self->results[slot];
        if (result < self->first)
            drop_slot(element, slot, result ? "filtered" : "the program aborted");
        else if (result - self->first >= element->output_count)
            drop_slot(element, slot, self->beyond);
        else
            ub_route(element, result - self->first, rest & -rest);
    }
}

static void run_batch(struct ub_element *element, uint64_t batch)
{
    const struct ub_pipeline *pipeline = element->pipeline;
    struct bpf *self = element->state;
    bool busy = ub_set_busy(true);
    self->dropped = 0;
    for (self->left = batch; !ub_run_guarded(&element->extension->run, run_rest, element);
         self->left &= self->left - 1) {
        const struct ub_packet *packet = pipeline->slots[__builtin_ctzll(self->left)];
        struct ub_copy *copy = &self->faulted.copies[self->faulted.count++ % UB_KEPT_FAULTS];
        copy->size = ub_min(ub_length(packet), sizeof(copy->bytes));
        memcpy(copy->bytes, packet->data, copy->size);
        ub_run_record_fault(&element->extension->run);
        drop_slot(element, __builtin_ctzll(self->left), "the program faulted");
    }
    ub_set_busy(busy);
    route(element, batch & ~self->dropped);
}

/* Past a limit the migration is given up. */
UB_ELEMENT(hold, element, packet)
{
    struct bpf *self = element->state;
    element->due = 0;
    self->large_held += ub_is_large(packet);
    if (self->held.count >= UB_MAX_HELD || self->large_held > UB_MAX_LARGE_HELD)
        element->extension->held_until = 0;
    ub_packets_add(&self->held, packet);
    return UB_TAKEN;
}

static void handle(struct ub_element *element, uint64_t batch)
{
    const struct bpf *self = element->state;
    (element->extension->held_until || self->held.count ? hold : run_batch)(element, batch);
}

static void run_held(struct ub_element *element, uint64_t batch)
{
    struct bpf *self = element->state;
    for (uint64_t rest = batch; rest; rest &= rest - 1)
        self->large_held -= ub_is_large(element->pipeline->slots[__builtin_ctzll(rest)]);
    run_batch(element, batch);
}

static bool has_room(const struct ub_pipeline *pipeline)
{
    for (size_t i = 0; i < UB_COUNT(pipeline->devices); i++)
        if (pipeline->devices[i].backlog.count)
            return false;
    return !ub_outbox_is_filling(&pipeline->outbox);
}

/* At least twice as many as a device brings meanwhile, so that it catches up. A slow device may
 * have nothing to do with this element, so it holds nothing back that is over the limits. */
static uint64_t release(struct ub_element *element)
{
    const struct ub_pipeline *pipeline = element->pipeline;
    struct ub_extension *extension = element->extension;
    struct bpf *self = element->state;
    if (extension->held_until && unibpf_port_monotonic_ns() > extension->held_until)
        extension->held_until = 0;
    if (extension->held_until)
        return pipeline->now + UB_SECOND / 100;
    for (int i = 0; self->held.count; i++) {
        bool over = self->held.count >= UB_MAX_HELD || self->large_held > UB_MAX_LARGE_HELD;
        if (!over && (pipeline->congested || (i >= 2 && !has_room(pipeline))))
            break;
        ub_wave(element, &self->held, run_held);
    }
    return self->held.count ? 0 : UB_NEVER;
}

static void report(const struct ub_element *element, struct ub_text *text)
{
    const struct bpf *self = element->state;
    if (self->held.count)
        ub_print(text, "%u held\n", self->held.count);
}

static bool start(struct ub_element *element, const char *type, uint32_t first, const char *beyond,
                  struct ub_text *error)
{
    struct bpf *self = element->state;
    self->first = first;
    self->beyond = beyond;
    element->faulted = &self->faulted;
    return (element->extension && element->extension->type == ub_type_named(type)) ||
           ub_fail(error, "%s takes a program of the type %s", element->class->name, type);
}

static bool start_xdp(struct ub_element *element, struct ub_text *error)
{
    return start(element, "xdp", 2, "no such output", error);
}

static bool start_filter(struct ub_element *element, struct ub_text *error)
{
    return start(element, "bpffilter", 2, "the program's result has no meaning", error);
}

static bool start_rewriter(struct ub_element *element, struct ub_text *error)
{
    return start(element, "bpffilter", 1, "the program's result has no meaning", error);
}

static bool start_classifier(struct ub_element *element, struct ub_text *error)
{
    return start(element, "bpffilter", 0, "no such output", error);
}

static bool start_rules(struct ub_element *element, struct ub_text *error)
{
    return start(element, "bpffilter", 0, "filtered", error);
}

static bool start_ip_rules(struct ub_element *element, struct ub_text *error)
{
    ((struct bpf *)element->state)->from_ip_header = true;
    return start_rules(element, error);
}

#define PROGRAM(start) sizeof(struct bpf), start, handle, release, report

const struct ub_element_class ub_bpf_classes[] = {
    {"XDP", PROGRAM(start_xdp)},
    {"BPFFilter", PROGRAM(start_filter)},
    {"BPFRewriter", PROGRAM(start_rewriter)},
    {"BPFClassifier", PROGRAM(start_classifier)},
    {"Classifier", PROGRAM(start_rules)},
    {"IPClassifier", PROGRAM(start_ip_rules)},
    {0},
};
