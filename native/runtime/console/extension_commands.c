/* Commands that load, list, run and unload extensions. */
#include "extension.h"
#include "probes/calls.h"
#include "runtime.h"

static bool load(struct ub_request *request)
{
    const struct ub_engine *engine = NULL;
    struct ub_span bundle;
    if (!ub_take_engine(request, &engine) || !ub_take_upload(request, &bundle))
        return false;
    if (!bundle.start)
        return true;
    struct ub_extension *extension =
        ub_extension_load(request->runtime, bundle, engine, NULL, &request->reply);
    if (extension)
        ub_print(&request->reply, "%u\n", extension->id);
    return extension != NULL;
}

static bool unload(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    if (!ub_take_extension(request, &extension))
        return false;
    if (extension->element)
        return ub_fail(&request->reply, "an element of the pipeline can be replaced, not unloaded");
    ub_extension_unload(extension, ub_is(ub_take_word(&request->rest), "discard"));
    return true;
}

static bool list(struct ub_request *request)
{
    for (uint32_t i = 0; i < request->runtime->extension_count; i++) {
        const struct ub_extension *extension = request->runtime->extensions[i];
        ub_print(&request->reply, "%u %s %s %s\n", extension->id, extension->engine->name,
                 extension->type->name, extension->bundle.programs[0].name);
    }
    return true;
}

static bool status(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    if (!ub_take_extension(request, &extension))
        return false;
    ub_extension_count_drops(extension);
    ub_calls_sweep(); /* a host that traces asks this often */
    ub_print(&request->reply, "%lu %lu %lu %lu %lu\n", extension->history.runs,
             extension->history.faults, extension->history.skipped, extension->history.dropped,
             extension->map_memory);
    ub_write(&request->reply, extension->history.fault, extension->history.fault_size);
    return true;
}

static bool run(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    uint64_t repeat = 0;
    uint64_t port = 0;
    struct ub_span data;
    if (!ub_take_extension(request, &extension) || !ub_take_number(request, UINT64_MAX, &repeat) ||
        !ub_take_number(request, UINT32_MAX, &port) || !ub_take_bytes(request, &data))
        return false;
    if (data.size > UB_MAX_DATA)
        return ub_fail(&request->reply, "the data is longer than the limit of %u bytes",
                       UB_MAX_DATA);

    struct ub_result result;
    ub_run_prepare(&extension->run, data, port);
    if (!ub_run_repeat(&extension->run, repeat, &result)) {
        request->status = "fault";
        ub_write(&request->reply, extension->history.fault, extension->history.fault_size);
        return false;
    }
    struct ub_span packet = ub_run_packet(&extension->run);
    ub_print(&request->reply, "%lu %lu %lu ", result.value, result.runs, result.ns);
    ub_write_hex(&request->reply, packet.start, packet.size);
    return true;
}

static bool bundle(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    if (!ub_take_extension(request, &extension))
        return false;
    const struct ub_header *header = extension->bundle.header;
    return ub_send_piece(request, (struct ub_span){(const uint8_t *)header, header->size});
}

static bool machine_code(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    uint64_t index = 0;
    return ub_take_extension(request, &extension) &&
           ub_take_number(request, extension->bundle.program_count - 1, &index) &&
           ub_send_piece(request, extension->programs[index].machine_code);
}

/* For experiments that aim at an address outside the box. */
static bool box(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    if (!ub_take_extension(request, &extension))
        return false;
    if (!extension->runtime->settings.lab)
        return ub_fail(&request->reply, "this guest was booted without lab");
    ub_print(&request->reply, "%lx", (uintptr_t)extension->run.box);
    return true;
}

const struct ub_command ub_extension_commands[] = {
    {"ext-load", "native|jit|interp SIZE OFFSET HEX", load},
    {"ext-unload", "ID [discard]", unload},
    {"ext-list", "", list},
    {"ext-status", "ID", status},
    {"ext-run", "ID REPEAT PORT [HEX]", run},
    {"ext-bundle", "ID OFFSET", bundle},
    {"ext-code", "ID PROGRAM OFFSET", machine_code},
    {"ext-box", "ID", box},
    {0},
};
