/* Commands that load, list, run and unload extensions. */
#include "extension.h"
#include "probes/calls.h"
#include "runtime.h"

static const struct ub_engine *const engines[] = {&ub_native_engine, &ub_jit_engine,
                                                  &ub_interp_engine};

static bool take_engine(struct ub_request *request, const struct ub_engine **engine)
{
    struct ub_span name = ub_take_word(&request->rest);
    for (size_t i = 0; i < UB_COUNT(engines); i++) {
        *engine = engines[i];
        if (ub_is(name, engines[i]->name))
            return true;
    }
    return ub_misused(request);
}

/* A bundle comes in pieces, in order. The last piece loads it. */
static bool load(struct ub_request *request)
{
    struct ub_console *console = &request->runtime->console;
    const struct ub_engine *engine = NULL;
    uint64_t size = 0;
    uint64_t offset = 0;
    struct ub_span piece;
    if (!take_engine(request, &engine) || !ub_take_number(request, UB_MAX_BUNDLE, &size) ||
        !ub_take_number(request, size, &offset) || !ub_take_bytes(request, &piece))
        return false;

    if (!offset) {
        ub_free(console->upload);
        console->upload = ub_allocate(size);
        console->upload_size = size;
        console->upload_used = 0;
        if (!console->upload)
            return ub_fail(&request->reply, "the guest is out of memory");
    }
    if (!console->upload || size != console->upload_size || offset != console->upload_used ||
        piece.size > size - offset)
        return ub_fail(&request->reply, "this piece does not continue the bundle being loaded");
    memcpy(console->upload + offset, piece.start, piece.size);
    console->upload_used += piece.size;
    if (console->upload_used < size)
        return true;

    struct ub_span bundle = {console->upload, size};
    console->upload = NULL;
    struct ub_extension *extension =
        ub_extension_load(request->runtime, bundle, engine, &request->reply);
    if (extension)
        ub_print(&request->reply, "%u\n", extension->id);
    return extension != NULL;
}

static bool unload(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    if (!ub_take_extension(request, &extension))
        return false;
    ub_extension_unload(extension);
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
    ub_calls_sweep(); /* a host that traces asks this often */
    ub_print(&request->reply, "%lu %lu %lu %lu %lu\n", extension->runs, extension->faults,
             extension->skipped, extension->dropped, extension->map_memory);
    ub_write(&request->reply, extension->fault, extension->fault_size);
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
        ub_write(&request->reply, extension->fault, extension->fault_size);
        return false;
    }
    struct ub_packet packet = extension->run.packet;
    ub_print(&request->reply, "%lu %lu %lu ", result.value, result.runs, result.ns);
    ub_write_hex(&request->reply, extension->run.box + packet.data, packet.end - packet.data);
    return true;
}

static bool send_piece(struct ub_request *request, struct ub_span bytes)
{
    uint64_t offset = 0;
    if (!ub_take_number(request, bytes.size, &offset))
        return false;
    if (offset < bytes.size)
        ub_write_hex(&request->reply, bytes.start + offset, ub_min(bytes.size - offset, UB_PIECE));
    return true;
}

static bool bundle(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    if (!ub_take_extension(request, &extension))
        return false;
    const struct ub_header *header = extension->bundle.header;
    return send_piece(request, (struct ub_span){(const uint8_t *)header, header->size});
}

static bool machine_code(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    uint64_t index = 0;
    return ub_take_extension(request, &extension) &&
           ub_take_number(request, extension->bundle.program_count - 1, &index) &&
           send_piece(request, extension->programs[index].machine_code);
}

const struct ub_command ub_extension_commands[] = {
    {"ext-load", "native|jit|interp SIZE OFFSET HEX", load},
    {"ext-unload", "ID", unload},
    {"ext-list", "", list},
    {"ext-status", "ID", status},
    {"ext-run", "ID REPEAT PORT [HEX]", run},
    {"ext-bundle", "ID OFFSET", bundle},
    {"ext-code", "ID PROGRAM OFFSET", machine_code},
    {0},
};
