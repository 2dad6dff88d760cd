/* Commands that replace an extension's program. */
#include "extension.h"
#include "runtime.h"

/* Takes a piece of the bundle. `*ready` says whether it was the last. */
static bool prepare(struct ub_request *request, bool migrate, bool *ready)
{
    struct ub_extension *old = NULL;
    const struct ub_engine *engine = NULL;
    struct ub_span bundle;
    if (!ub_take_extension(request, &old) || !ub_take_engine(request, &engine) ||
        !ub_take_upload(request, &bundle))
        return false;
    *ready = bundle.start;
    return !*ready || ub_replace_prepare(old, bundle, engine, migrate, &request->reply);
}

static bool finish(struct ub_request *request)
{
    uint32_t serial = request->runtime->replace.new->serial;
    if (!ub_replace_commit(request->runtime, &request->reply))
        return false;
    ub_print(&request->reply, "%u\n", serial);
    return true;
}

static bool replace(struct ub_request *request)
{
    bool ready = false;
    return prepare(request, false, &ready) && (!ready || finish(request));
}

static bool describe_staged(struct ub_request *request)
{
    ub_print(&request->reply, "%u\n", request->runtime->replace.new->serial);
    ub_replace_list_fresh(request->runtime, &request->reply);
    return true;
}

static bool stage(struct ub_request *request)
{
    bool ready = false;
    return prepare(request, true, &ready) && (!ready || describe_staged(request));
}

static bool renew(struct ub_request *request)
{
    struct ub_extension *old = NULL;
    const struct ub_engine *engine = NULL;
    struct ub_span parts = {0};
    struct ub_span bundle;
    if (!ub_take_extension(request, &old) || !ub_take_engine(request, &engine) ||
        (!ub_take_prefix(&request->rest, " -") && !ub_take_bytes(request, &parts)) ||
        !ub_take_upload(request, &bundle))
        return false;
    return !bundle.start || (ub_replace_renew(old, bundle, engine, parts, &request->reply) &&
                             describe_staged(request));
}

static bool commit(struct ub_request *request)
{
    const struct ub_extension *new = request->runtime->replace.new;
    uint64_t serial = 0;
    if (!ub_take_number(request, UINT32_MAX, &serial))
        return false;
    if (!new || new->serial != serial)
        return ub_fail(&request->reply, "this replace has been cancelled");
    return finish(request);
}

static bool cancel(struct ub_request *request)
{
    ub_replace_cancel(request->runtime);
    return true;
}

static bool serial(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    if (!ub_take_extension(request, &extension))
        return false;
    ub_print(&request->reply, "%u\n", extension->serial);
    return true;
}

/* A bundle ends with its signature, which tells it from any other. */
static bool version(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    if (!ub_take_extension(request, &extension))
        return false;
    const struct ub_header *header = extension->bundle.header;
    ub_print(&request->reply, "%u %lu %u ", extension->serial,
             extension->history.faults - extension->inherited_faults, extension->element != NULL);
    ub_write_hex(&request->reply, (const uint8_t *)header + header->size - UB_SIGNATURE_SIZE,
                 UB_SIGNATURE_SIZE);
    return true;
}

const struct ub_command ub_replace_commands[] = {
    {"ext-replace", "ID native|jit|interp SIZE OFFSET HEX", replace},
    {"ext-stage", "ID native|jit|interp SIZE OFFSET HEX", stage},
    {"ext-renew", "ID native|jit|interp PARTS|- SIZE OFFSET HEX", renew},
    {"ext-commit", "SERIAL", commit},
    {"ext-cancel", "", cancel},
    {"ext-serial", "ID", serial},
    {"ext-version", "ID", version},
    {0},
};
