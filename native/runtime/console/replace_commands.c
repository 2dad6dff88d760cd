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

static bool stage(struct ub_request *request)
{
    bool ready = false;
    if (!prepare(request, true, &ready))
        return false;
    if (ready) {
        ub_print(&request->reply, "%u\n", request->runtime->replace.new->serial);
        ub_replace_list_fresh(request->runtime, &request->reply);
    }
    return true;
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

const struct ub_command ub_replace_commands[] = {
    {"ext-replace", "ID native|jit|interp SIZE OFFSET HEX", replace},
    {"ext-stage", "ID native|jit|interp SIZE OFFSET HEX", stage},
    {"ext-commit", "SERIAL", commit},
    {"ext-cancel", "", cancel},
    {"ext-serial", "ID", serial},
    {0},
};
