/* Commands about the guest as a whole. */
#include "extension.h"
#include "maps/ringbuf.h"
#include "runtime.h"

static bool help(struct ub_request *request)
{
    ub_print_commands(&request->reply);
    return true;
}

static bool hello(struct ub_request *request)
{
    ub_print(&request->reply, "unibpf %u %lu\n", UB_ABI, request->runtime->boot_id);
    return true;
}

static bool helper_info(struct ub_request *request)
{
    ub_spec_print(&request->reply, request->runtime->settings.lab);
    return true;
}

static bool clock(struct ub_request *request)
{
    uint64_t ns = 0;
    if (!request->runtime->settings.manual_clock)
        return ub_fail(&request->reply, "this guest was not started with a manual clock");
    if (request->rest.size) {
        if (!ub_take_number(request, UINT64_MAX, &ns))
            return false;
        request->runtime->manual_ns = ns;
    }
    ub_print(&request->reply, "%lu\n", request->runtime->manual_ns);
    return true;
}

/* The ring buffers of one extension, so that one reader does not take what is for another. */
static bool records(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    struct ub_span record;
    bool more = false;
    if (!ub_take_extension(request, &extension))
        return false;
    for (uint32_t i = 0; i < extension->bundle.map_count; i++) {
        while (!more && ub_ringbuf_peek(&extension->maps[i], &record)) {
            struct ub_event event = {UB_EVENT_RINGBUF, extension->id, record.size};
            memcpy(event.map, extension->maps[i].definition->name, UB_NAME_SIZE);
            more = !ub_event_write(&request->reply, event, record.start);
            if (!more)
                ub_ringbuf_consume(&extension->maps[i], record);
        }
    }
    ub_print(&request->reply, "%s 0\n", more ? "more" : "end");
    return true;
}

static bool events(struct ub_request *request)
{
    struct unibpf *runtime = request->runtime;
    uint64_t id = 0;
    bool more = false;
    if (request->rest.size && !ub_take_number(request, UINT32_MAX, &id))
        return false;
    for (uint32_t i = 0; i < runtime->extension_count; i++)
        if (!id || runtime->extensions[i]->id == id)
            more |= ub_extension_drain(runtime->extensions[i], false);
    more |= ub_events_report(&runtime->events, id, &request->reply);
    ub_print(&request->reply, "%s %lu\n", more ? "more" : "end", runtime->events.dropped);
    runtime->events.dropped = 0;
    return true;
}

const struct ub_command ub_guest_commands[] = {
    {"help", "", help},
    {"hello", "", hello},
    {"bpf-helper-info", "", helper_info},
    {"clock", "[NS]", clock},
    {"events", "[ID]", events},
    {"ext-records", "ID", records},
    {0},
};
