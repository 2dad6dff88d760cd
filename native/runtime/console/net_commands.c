/* Commands for the pipeline. */
#include "extension.h"
#include "net/element.h"
#include "runtime.h"

static bool has_pipeline(struct ub_request *request)
{
    return request->runtime->pipeline || ub_fail(&request->reply, "this guest has no pipeline");
}

static bool take_element(struct ub_request *request, struct ub_element **element)
{
    struct ub_pipeline *pipeline = request->runtime->pipeline;
    uint64_t index = 0;
    if (!has_pipeline(request) || !ub_take_number(request, UB_MAX_ELEMENTS, &index))
        return false;
    *element = &pipeline->elements[ub_min(index, pipeline->count)];
    return index < pipeline->count || ub_misused(request);
}

static bool load(struct ub_request *request)
{
    struct ub_span bundle;
    return ub_take_upload(request, &bundle) &&
           (!bundle.start || ub_pipeline_load(request->runtime, bundle, &request->reply));
}

static bool notes(struct ub_request *request)
{
    return has_pipeline(request) && ub_send_piece(request, request->runtime->pipeline->notes);
}

static bool counters(struct ub_request *request)
{
    struct ub_element *element = NULL;
    struct ub_text *reply = &request->reply;
    if (!take_element(request, &element))
        return false;
    ub_print(reply, "%u %lu", element->extension ? element->extension->id : 0, element->packets);
    for (uint32_t i = 0; i < element->output_count; i++)
        ub_print(reply, " %lu", element->outputs[i].packets);
    ub_print(reply, "\n");
    for (size_t i = 0; i < UB_COUNT(element->drops) && element->drops[i].reason; i++)
        ub_print(reply, "%lu dropped: %s\n", element->drops[i].count, element->drops[i].reason);
    if (element->lost_lines)
        ub_print(reply, "%lu lost_lines\n", element->lost_lines);
    if (element->class->report)
        element->class->report(element, reply);
    return true;
}

static bool faulted(struct ub_request *request)
{
    struct ub_element *element = NULL;
    if (!take_element(request, &element))
        return false;
    uint64_t count = element->faulted ? element->faulted->count : 0;
    for (uint64_t i = count - ub_min(count, UB_KEPT_FAULTS); i < count; i++) {
        const struct ub_copy *copy = &element->faulted->copies[i % UB_KEPT_FAULTS];
        ub_write_hex(&request->reply, copy->bytes, copy->size);
        ub_print(&request->reply, "\n");
    }
    return true;
}

static bool timing(struct ub_request *request)
{
    if (!has_pipeline(request))
        return false;
    struct ub_timing *timing = &request->runtime->pipeline->timing;
    ub_print(&request->reply, "%lu %lu\n", timing->busy_ns, timing->longest_ns);
    timing->longest_ns = 0;
    return true;
}

/* Takes a wave's worth of this source's records, or fewer if it must wait for a buffer. */
static void unpack(struct ub_element *source, size_t longest, struct ub_span *records,
                   struct ub_packets *packets)
{
    struct ub_record record;
    while (packets->count < UB_BATCH && records->size >= sizeof(record)) {
        memcpy(&record, records->start, sizeof(record));
        if (record.origin != source - source->pipeline->elements)
            return;
        size_t size = ub_min(sizeof(record) + record.size, records->size);
        bool fits = record.size <= longest && size == sizeof(record) + record.size;
        struct ub_packet *packet =
            fits ? ub_packet_new(&source->pipeline->pool, record.size) : NULL;
        if (fits && !packet && packets->count)
            return;
        if (packet) {
            packet->ethernet = memcpy(packet->data, records->start + sizeof(record), record.size);
            packet->ns = record.ns;
            packet->uncaptured = record.uncaptured;
            ub_packets_add(packets, packet);
        } else {
            ub_drop(source, NULL, fits ? UB_NO_BUFFER : "too long");
        }
        *records = (struct ub_span){records->start + size, records->size - size};
        if (record.size > UB_MAX_FRAME) /* the other large buffers are for what it turns into */
            return;
    }
}

static bool feed_wave(struct ub_pipeline *pipeline, struct ub_span *records, struct ub_text *error)
{
    uint32_t origin = ((const struct ub_record *)records->start)->origin;
    struct ub_element *source = &pipeline->elements[origin % pipeline->count];
    struct ub_packets packets = {0};
    for (uint32_t device = 0; origin < pipeline->count && device < UNIBPF_MAX_DEVICES; device++) {
        if (pipeline->devices[device].source == source) {
            unpack(source, UB_MAX_FRAME, records, &packets);
            ub_device_receive(pipeline, device, &packets);
            return true;
        }
    }
    if (origin >= pipeline->count || !ub_is(ub_string(source->class->name, SIZE_MAX), "FromDump"))
        return ub_fail(error, "only a FromDump, or a device's first FromDevice, can be fed");
    unpack(source, UB_MAX_DATA, records, &packets);
    ub_wave(source, &packets, source->class->handle);
    return true;
}

/* Gives the host what waits for it, as far as one reply can. Returns how many bytes that was. */
static size_t report(struct ub_request *request)
{
    const struct ub_bypass *bypass = request->runtime->console.bypass;
    struct ub_span records =
        ub_outbox_take(&request->runtime->pipeline->outbox, bypass ? SIZE_MAX : UB_PIECE);
    if (bypass)
        bypass->take(bypass->host, records);
    else
        ub_write_hex(&request->reply, records.start, records.size);
    return records.size;
}

/* Replies with what has come out, and how many bytes it has left for the host to send again. */
static bool feed(struct ub_request *request)
{
    enum { MOST_BYPASSED = 4 << 20 };
    struct ub_pipeline *pipeline = request->runtime->pipeline;
    const struct ub_bypass *bypass = request->runtime->console.bypass;
    struct ub_span records;
    if (!has_pipeline(request) || !ub_take_bytes(request, &records))
        return false;
    records = bypass ? bypass->given : records;
    size_t bypassed = 0;
    while (records.size >= sizeof(struct ub_record) && !ub_outbox_is_filling(&pipeline->outbox)) {
        ub_pipeline_step(pipeline);
        if (pipeline->congested)
            break;
        if (!feed_wave(pipeline, &records, &request->reply))
            return false;
        if (bypass && bypassed < MOST_BYPASSED)
            bypassed += report(request);
    }
    report(request);
    ub_print(&request->reply, " %zu\n", records.size);
    return true;
}

/* A guest in the host's process has no loop of its own, so this also runs the pipeline. */
static bool collect(struct ub_request *request)
{
    struct ub_pipeline *pipeline = request->runtime->pipeline;
    uint64_t ns = 0;
    if (!has_pipeline(request) || !ub_take_number(request, UB_SECOND / 10, &ns))
        return false;
    uint64_t end = unibpf_port_monotonic_ns() + ns;
    bool busy = !ub_pipeline_step(pipeline);
    while (busy && !ub_outbox_is_filling(&pipeline->outbox) && unibpf_port_monotonic_ns() < end)
        busy = !ub_pipeline_step(pipeline);
    if (pipeline->job)
        ub_pipeline_run_job(pipeline);
    report(request);
    ub_print(&request->reply, " %zu %u %u\n", pipeline->outbox.end - pipeline->outbox.start, busy,
             pipeline->stops);
    return true;
}

const struct ub_command ub_net_commands[] = {
    {"net-load", "SIZE OFFSET HEX", load},
    {"net-notes", "OFFSET", notes},
    {"net-counters", "ELEMENT", counters},
    {"net-faulted", "ELEMENT", faulted},
    {"net-timing", "", timing},
    {"net-feed", "RECORDS", feed},
    {"net-collect", "NS", collect},
    {0},
};
