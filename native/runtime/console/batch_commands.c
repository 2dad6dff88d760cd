/* Commands that run an extension over many packets, and time only the runs.
 *
 * A packet is its 32-bit size and its bytes. A result is a 64-bit value and a packet. The packets
 * are copied to the box in bursts, side by side, and the clock is read around each burst. */
#include "burst.h"
#include "extension.h"
#include "runtime.h"

#include <unibpf/helper_ids.h>

enum {
    CACHE_LINE = 64,
    AREA_END = UB_PACKET + UB_PACKET_AREA,
    ROOM_IN_FRONT = UB_PACKET_DATA - UB_PACKET,
    ADJUST_TAIL = 65,
};

struct burst {
    struct ub_burst base;
    bool alone; /* each packet needs the whole area, or the whole page of contexts */
    uint64_t ns;
    struct place {
        uint32_t data, end;
        uint32_t after; /* where the next packet lies in the batch */
    } places[UB_BURST];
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

static bool runs_alone(const struct ub_extension *extension)
{
    bool alone = extension->type->context_size > UB_SLOT_SIZE;
    for (uint32_t i = 0; i < extension->bundle.helper_count; i++) {
        uint32_t id = extension->helpers[i]->id;
        alone |= id == ADJUST_TAIL || id == UNIBPF_FUNC_packet_add_space;
    }
    return alone;
}

/* Copies the next packets to the box. A burst ends with its pass over the batch. */
static void stage(struct burst *burst, const struct ub_console *console, uint64_t most,
                  uint32_t port)
{
    struct ub_run *run = burst->base.run;
    uint32_t at = console->batch.offset;
    uint32_t data = UB_PACKET_DATA;
    uint32_t count = 0;
    ub_run_prepare(run, (struct ub_span){console->upload, 0}, port);
    for (most = ub_min(most, burst->alone ? 1 : UB_BURST);
         count < most && at < console->batch.size;) {
        uint32_t size = size_at(console->upload, at);
        if (data + size > AREA_END)
            break;
        memcpy(run->box + data, console->upload + at + 4, size);
        run->box[data + size] = 0;
        memmove(run->box + ub_context_of(count), run->box + UB_CONTEXT, UB_SLOT_SIZE);
        at += 4 + size;
        burst->places[count++] = (struct place){data, data + size, at};
        data = ub_round_up(data + size + ROOM_IN_FRONT, CACHE_LINE);
    }
    burst->base = (struct ub_burst){run, count};
}

/* `width` is that of a pointer in the context. */
__attribute__((always_inline)) static inline void point_to_packets(const struct burst *burst,
                                                                   size_t width)
{
    uint8_t *box = burst->base.run->box;
    const struct ub_program_type type = *burst->base.run->extension->type;
    uint32_t meta = type.data_meta == UB_ABSENT ? type.data : type.data_meta;
    uint32_t count = burst->base.count;
    for (uint32_t i = 0; i < count && type.data != UB_ABSENT; i++) {
        uint8_t *context = box + UB_CONTEXT + (size_t)i * UB_SLOT_SIZE;
        uint64_t first = burst->places[i].data;
        uint64_t past = burst->places[i].end;
        memcpy(context + type.data, &first, width);
        memcpy(context + meta, &first, width);
        memcpy(context + type.data_end, &past, width);
    }
    count = burst->base.run->extension->uses_extents ? count : 0;
    for (uint32_t i = 0; i < count; i++) {
        struct place place = burst->places[i];
        ub_slots(box)->each[i].packet = (struct ub_extent){place.data - UB_HEADROOM, place.data,
                                                           place.data, place.end, AREA_END};
    }
}

static bool run_timed(struct burst *burst)
{
    const struct ub_program_type *type = burst->base.run->extension->type;
    uint64_t before = unibpf_port_monotonic_ns();
    uint64_t start = unibpf_port_monotonic_ns();
    type->data_end - type->data == 4 ? point_to_packets(burst, 4) : point_to_packets(burst, 8);
    bool finished = ub_burst_run(&burst->base);
    uint64_t ns = unibpf_port_monotonic_ns() - start;
    burst->ns += ns - ub_min(start - before, ns); /* less the time that the clock itself takes */
    return finished;
}

static void keep_results(const struct burst *burst, struct ub_console *console)
{
    struct ub_batch *batch = &console->batch;
    struct ub_text results = {(char *)console->upload + batch->size, batch->results, batch->room};
    const struct ub_run *run = burst->base.run;
    for (uint32_t i = 0; i < burst->base.done; i++) {
        struct place place = burst->places[i];
        uint64_t value = ub_slots(run->box)->each[i].value;
        struct ub_span packet = {run->box + place.data, place.end - place.data};
        if (run->extension->uses_extents)
            packet = ub_slot_packet(run->box, i, place.data - UB_HEADROOM,
                                    burst->alone ? AREA_END : place.end);
        value = run->extension->type->returns_32_bits ? (uint32_t)value : value;
        ub_write(&results, &value, 8);
        ub_write(&results, &(uint32_t){packet.size}, 4);
        ub_write(&results, packet.start, packet.size);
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

    struct burst burst = {{&extension->run}, runs_alone(extension)};
    uint64_t left = wanted;
    uint64_t start = unibpf_port_monotonic_ns();
    batch->results = 0;
    /* A burst's results are no longer than the area that it lay in. */
    for (uint64_t now = start, yielded = start;
         left && now - start < UB_REPLY_NS && batch->room - batch->results >= UB_PIECE;) {
        stage(&burst, console, left, port);
        if (!run_timed(&burst)) {
            request->status = "fault";
            ub_print(&request->reply, "at packet %u: ", batch->index + burst.base.done);
            ub_write(&request->reply, extension->history.fault, extension->history.fault_size);
            return false;
        }
        if (left <= batch->count)
            keep_results(&burst, console);
        left -= burst.base.done;
        batch->index = (batch->index + burst.base.done) % batch->count;
        batch->offset = batch->index ? burst.places[burst.base.done - 1].after : 0;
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
