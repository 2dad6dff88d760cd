/* The elements that run a program: BPFFilter, BPFClassifier, BPFRewriter and XDP; and Classifier
 * and IPClassifier, whose programs the host writes. They differ in what the program's result means.
 *
 * A packet goes on only if the program has said so. */
#include "burst.h"
#include "extension.h"
#include "net/element.h"
#include "runtime.h"

_Static_assert((int)UB_BATCH <= UB_BURST, "a batch is run as one burst");

struct bpf {
    uint32_t first;      /* the result for output 0. Below it, 0 aborts and 1 drops */
    const char *beyond;  /* why a packet is dropped if its result is past the last output */
    bool from_ip_header; /* is where the program's data starts */

    struct ub_packets held; /* for a migration, and behind those that were */
    uint32_t large_held;
    /* Of the batch that is being run. */
    uint64_t dropped;
    uint32_t results[UB_BATCH];
    struct ub_faulted faulted;
};

static void drop_slot(struct ub_element *element, unsigned slot, const char *reason)
{
    ((struct bpf *)element->state)->dropped |= (uint64_t)1 << slot;
    ub_drop(element, element->pipeline->slots[slot], reason);
}

static void drop_faulted(struct ub_element *element, unsigned slot)
{
    struct bpf *self = element->state;
    const struct ub_packet *packet = element->pipeline->slots[slot];
    struct ub_copy *copy = &self->faulted.copies[self->faulted.count++ % UB_KEPT_FAULTS];
    copy->size = ub_min(ub_length(packet), sizeof(copy->bytes));
    memcpy(copy->bytes, packet->data, copy->size);
    drop_slot(element, slot, "the program faulted");
}

/* Where the program's data starts. */
static uint8_t *start_of(const struct bpf *self, const struct ub_packet *packet)
{
    return self->from_ip_header ? packet->ip : packet->data;
}

static void move(struct ub_packet *packet, const uint8_t *start, uint8_t *to, size_t size)
{
    packet->data = to == start ? packet->data : to;
    packet->end = to + size;
    packet->known = packet->data < packet->known ? packet->data : packet->known;
}

/* An unverified program has a box of its own, and gets a copy. */
static void run_apart(struct ub_element *element, unsigned slot)
{
    struct bpf *self = element->state;
    struct ub_run *run = &element->extension->run;
    struct ub_packet *packet = element->pipeline->slots[slot];
    uint8_t *data = start_of(self, packet);
    ub_run_prepare(run, (struct ub_span){data, packet->end - data},
                   element->input_count > 1 ? packet->port : 0);
    if (!ub_burst_run(&(struct ub_burst){run, 1})) {
        drop_faulted(element, slot);
        return;
    }
    struct ub_span after = ub_run_packet(run);
    int64_t moved = after.start - run->box - UB_PACKET_DATA;
    if (moved < packet->floor - data || moved + (int64_t)after.size > packet->ceiling - data) {
        drop_slot(element, slot, "too long");
        return;
    }
    if (data + moved > packet->end) /* the bytes that it has skipped are an earlier packet's */
        memset(packet->end, 0, data + moved - packet->end);
    move(packet, data, memcpy(data + moved, after.start, after.size), after.size);
    self->results[slot] = ub_slots(run->box)->each[0].value;
}

/* Returns how many there are. */
UB_INLINE uint32_t fill_slots(struct ub_element *element, uint64_t batch, bool is_xdp)
{
    const struct bpf *self = element->state;
    struct ub_packet *const *packets = element->pipeline->slots;
    uint8_t *box = element->extension->run.box;
    bool extents = element->extension->uses_extents;
    uint32_t any_port = element->input_count > 1 ? UINT32_MAX : 0;
    uint32_t count = 0;
    for (; batch; batch &= batch - 1, count++) {
        const struct ub_packet *packet = packets[__builtin_ctzll(batch)];
        uint32_t data = start_of(self, packet) - box;
        uint32_t end = packet->end - box;
        uint32_t port = packet->port & any_port;
        if (is_xdp)
            memcpy(box + ub_context_of(count), (uint32_t[6]){data, end, data, port}, 24);
        else
            memcpy(box + ub_context_of(count), (uint64_t[3]){data, end, port}, 24);
        if (extents)
            ub_slots(box)->each[count].packet =
                (struct ub_extent){packet->floor - box, data, data, end, packet->ceiling - box};
    }
    return count;
}

/* The program works on the packets where they lie. */
static void run_in_place(struct ub_element *element, uint64_t batch)
{
    struct ub_extension *extension = element->extension;
    struct bpf *self = element->state;
    uint8_t *box = extension->run.box;
    struct ub_burst burst = {&extension->run, extension->type->id == UB_XDP
                                                  ? fill_slots(element, batch, true)
                                                  : fill_slots(element, batch, false)};
    bool extents = extension->uses_extents;
    for (uint32_t i = 0; batch;) {
        bool faulted = !ub_burst_run(&burst);
        for (; i < burst.done; i++, batch &= batch - 1) {
            unsigned slot = __builtin_ctzll(batch);
            self->results[slot] = ub_slots(box)->each[i].value;
            if (extents) {
                struct ub_packet *packet = element->pipeline->slots[slot];
                struct ub_span after =
                    ub_slot_packet(box, i, packet->floor - box, packet->ceiling - box);
                move(packet, start_of(self, packet), (uint8_t *)after.start, after.size);
            }
        }
        if (faulted) {
            drop_faulted(element, __builtin_ctzll(batch));
            batch &= batch - 1;
            i = ++burst.done;
        }
    }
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
    struct bpf *self = element->state;
    bool busy = ub_set_busy(true);
    self->dropped = 0;
    for (uint64_t rest = self->from_ip_header ? batch : 0; rest; rest &= rest - 1) {
        const struct ub_packet *packet = element->pipeline->slots[__builtin_ctzll(rest)];
        if (!ub_has(packet, packet->ip, 0))
            drop_slot(element, __builtin_ctzll(rest), "no IP header");
    }
    if (element->extension->box == element->pipeline->box)
        run_in_place(element, batch & ~self->dropped);
    else
        for (uint64_t rest = batch & ~self->dropped; rest; rest &= rest - 1)
            run_apart(element, __builtin_ctzll(rest));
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
