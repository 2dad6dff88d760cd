/* Commands that run an extension over many packets, and time only the runs.
 *
 * A packet is its 32-bit size and its bytes. A result is a 64-bit value and a packet. The packets
 * are copied to the box in bursts, side by side, and the clock is read around each burst. */
#include "extension.h"
#include "runtime.h"

#include <unibpf/helper_ids.h>

enum {
    BURST = 64,
    CACHE_LINE = 64,
    AREA_END = UB_PACKET + UB_PACKET_AREA,
    ROOM_IN_FRONT = UB_PACKET_DATA - UB_PACKET,
    ADJUST_TAIL = 65,
};

struct burst {
    struct ub_run *run;
    bool uses_packet; /* through a helper */
    bool grows;       /* at its end, so that each packet needs the whole area */
    uint32_t count;
    uint64_t ns;
    struct slot {
        uint32_t data, end;
        uint32_t after; /* where the next packet lies in the batch */
        uint64_t value;
    } slots[BURST];
};

static uint32_t size_at(const uint8_t *packets, size_t offset)
{
    uint32_t size = 0;
    memcpy(&size, packets + offset, sizeof(size));
    return size;
}

static bool drop(struct ub_request *request)
{
    struct ub_console *console = &request->runtime->console;
    if (console->batch.count) {
        ub_free(console->upload);
        console->upload = NULL;
        console->batch = (struct ub_batch){0};
    }
    return true;
}

/* Returns 0 if they are malformed. */
static uint32_t count_packets(struct ub_span packets)
{
    uint32_t count = 0;
    for (size_t at = 0; at < packets.size; at += 4 + size_at(packets.start, at)) {
        size_t left = packets.size - at;
        if (left < 4 || size_at(packets.start, at) > ub_min(left - 4, UB_MAX_DATA))
            return 0;
        if (++count % 4096 == 0)
            ub_yield();
    }
    return count;
}

static bool load(struct ub_request *request)
{
    struct ub_console *console = &request->runtime->console;
    struct ub_span packets;
    if (!ub_take_upload(request, &packets))
        return false;
    if (!packets.start)
        return true;
    uint32_t count = count_packets(packets);
    size_t room = packets.size + 8 * (size_t)count + UB_PIECE;
    uint8_t *block = count ? ub_allocate(packets.size + room) : NULL;
    for (size_t at = 0; block && at < packets.size; at += UB_PIECE, ub_yield())
        memcpy(block + at, packets.start + at, ub_min(packets.size - at, UB_PIECE));
    ub_free((void *)packets.start);
    if (!block)
        return ub_fail(&request->reply,
                       count ? "the guest is out of memory" : "the packets are malformed");
    console->upload = block;
    console->batch = (struct ub_batch){.count = count, .size = packets.size, .room = room};
    return true;
}

static void study_helpers(struct burst *burst)
{
    const struct ub_extension *extension = burst->run->extension;
    for (uint32_t i = 0; i < extension->bundle.helper_count; i++) {
        const struct ub_helper *helper = extension->helpers[i];
        burst->grows |= helper->id == ADJUST_TAIL || helper->id == UNIBPF_FUNC_packet_add_space;
        burst->uses_packet |= burst->grows || helper->arguments[0] == UB_ARG_CONTEXT;
    }
}

/* Copies the next packets to the box. A burst ends with its pass over the batch. */
static void stage(struct burst *burst, const struct ub_console *console, uint64_t most)
{
    uint32_t at = console->batch.offset;
    uint32_t data = UB_PACKET_DATA;
    most = ub_min(most, burst->grows ? 1 : BURST);
    for (burst->count = 0; burst->count < most && at < console->batch.size;) {
        uint32_t size = size_at(console->upload, at);
        if (data + size > AREA_END)
            break;
        memcpy(burst->run->box + data, console->upload + at + 4, size);
        burst->run->box[data + size] = 0;
        at += 4 + size;
        burst->slots[burst->count++] = (struct slot){data, data + size, at};
        data = ub_round_up(data + size + ROOM_IN_FRONT, CACHE_LINE);
    }
}

__attribute__((always_inline)) static inline void run_each(struct burst *burst, size_t width,
                                                           bool uses_packet)
{
    struct ub_run *run = burst->run;
    struct ub_extension *extension = (struct ub_extension *)run;
    const struct ub_program_type *type = extension->type;
    const struct ub_program *program = &extension->programs[0];
    int64_t budget = run->full_budget;
    int64_t full = budget + program->length;
    uint64_t nowhere = 0;
    uint8_t *context = run->box + UB_CONTEXT;
    void *data = type->data == UB_ABSENT ? (void *)&nowhere : context + type->data;
    void *end = type->data == UB_ABSENT ? data : context + type->data_end;
    void *meta = type->data_meta == UB_ABSENT ? data : context + type->data_meta;
    struct slot *slot = burst->slots;
    const struct slot *last = slot + burst->count;

    uint64_t before = unibpf_port_monotonic_ns();
    uint64_t start = unibpf_port_monotonic_ns();
    for (int64_t work = UB_BATCH_WORK; work > 0 && slot < last; slot++) {
        uint64_t first = slot->data;
        uint64_t past = slot->end;
        if (uses_packet)
            run->packet = (struct ub_extent){first - UB_HEADROOM, first, first, past, AREA_END};
        memcpy(data, &first, width);
        memcpy(meta, &first, width);
        memcpy(end, &past, width);
        extension->history.runs++;
        struct ub_outcome outcome =
            program->entry(run->box, UB_CONTEXT, run->table, budget, program);
        if (uses_packet) {
            if (__builtin_expect(run->next != NULL, 0))
                outcome = ub_run_follow_tail_calls(run, outcome);
            /* One at a time: a wider load would wait for a helper's two stores. */
            slot->data = *(volatile uint32_t *)&run->packet.data;
            slot->end = run->packet.end;
        }
        slot->value = outcome.value;
        work -= full - outcome.budget;
    }
    uint64_t ns = unibpf_port_monotonic_ns() - start;
    burst->ns += ns - ub_min(start - before, ns); /* less the time that the clock itself takes */
    burst->count = slot - burst->slots;
}

static void run_burst(void *argument)
{
    struct burst *burst = argument;
    const struct ub_program_type *type = burst->run->extension->type;
    bool narrow = type->data_end - type->data == 4;
    if (burst->uses_packet)
        narrow ? run_each(burst, 4, true) : run_each(burst, 8, true);
    else
        narrow ? run_each(burst, 4, false) : run_each(burst, 8, false);
}

static void keep_results(const struct burst *burst, struct ub_console *console)
{
    struct ub_batch *batch = &console->batch;
    struct ub_text results = {(char *)console->upload + batch->size, batch->results, batch->room};
    for (const struct slot *slot = burst->slots; slot < burst->slots + burst->count; slot++) {
        bool narrow = burst->run->extension->type->returns_32_bits;
        uint32_t size = slot->end - slot->data;
        ub_write(&results, &(uint64_t){narrow ? (uint32_t)slot->value : slot->value}, 8);
        ub_write(&results, &size, 4);
        ub_write(&results, burst->run->box + slot->data, size);
    }
    batch->results = results.used;
}

/* Goes on from where the last request ended. Only the last pass leaves results. */
static bool run(struct ub_request *request)
{
    struct ub_console *console = &request->runtime->console;
    struct ub_batch *batch = &console->batch;
    struct ub_extension *extension = NULL;
    uint64_t wanted = 0;
    uint64_t port = 0;
    if (!ub_take_extension(request, &extension) || !ub_take_number(request, UINT64_MAX, &wanted) ||
        !ub_take_number(request, UINT32_MAX, &port))
        return false;
    if (!batch->count)
        return ub_fail(&request->reply, "no batch is loaded");

    struct burst burst = {.run = &extension->run};
    study_helpers(&burst);
    uint64_t left = wanted;
    uint64_t start = unibpf_port_monotonic_ns();
    batch->results = 0;
    /* A burst's results are no longer than the area that it lay in. */
    for (uint64_t now = start, yielded = start;
         left && now - start < UB_REPLY_NS && batch->room - batch->results >= UB_PIECE;) {
        uint64_t earlier = extension->history.runs;
        ub_run_prepare(burst.run, (struct ub_span){console->upload, 0}, port);
        stage(&burst, console, left);
        if (!ub_run_guarded(burst.run, run_burst, &burst)) {
            ub_run_record_fault(burst.run);
            request->status = "fault";
            ub_print(&request->reply,
                     "at packet %lu: ", batch->index + extension->history.runs - earlier - 1);
            ub_write(&request->reply, extension->history.fault, extension->history.fault_size);
            return false;
        }
        if (left <= batch->count)
            keep_results(&burst, console);
        left -= burst.count;
        batch->index = (batch->index + burst.count) % batch->count;
        batch->offset = batch->index ? burst.slots[burst.count - 1].after : 0;
        now = unibpf_port_monotonic_ns();
        if (now - yielded > UB_YIELD_NS) {
            ub_yield();
            yielded = unibpf_port_monotonic_ns();
        }
    }
    ub_print(&request->reply, "%lu %lu %zu", wanted - left, burst.ns, batch->results);
    return true;
}

static bool results(struct ub_request *request)
{
    const struct ub_console *console = &request->runtime->console;
    if (!console->batch.count)
        return ub_fail(&request->reply, "no batch is loaded");
    return ub_send_piece(
        request, (struct ub_span){console->upload + console->batch.size, console->batch.results});
}

const struct ub_command ub_batch_commands[] = {
    {"batch-load", "SIZE OFFSET HEX", load},
    {"batch-run", "ID RUNS PORT", run},
    {"batch-results", "OFFSET", results},
    {"batch-drop", "", drop},
    {0},
};
