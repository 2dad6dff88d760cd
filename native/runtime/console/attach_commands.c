/* Commands that attach extensions to functions and to hooks. */
#include "extension.h"
#include "hooks.h"
#include "probes/probes.h"
#include "runtime.h"

static bool take_sites(struct ub_request *request, struct ub_span *sites)
{
    return ub_take_bytes(request, sites) && (sites->size % 4 == 0 || ub_misused(request));
}

static bool probe(struct ub_request *request)
{
    static const char *const moments[] = {"entry", "return", "both"};
    struct ub_extension *extension = NULL;
    struct ub_span sites;
    if (!ub_take_extension(request, &extension))
        return false;
    struct ub_span moment = ub_take_word(&request->rest);
    for (unsigned i = 0; i < UB_COUNT(moments); i++)
        if (ub_is(moment, moments[i]))
            return take_sites(request, &sites) &&
                   ub_probes_attach(extension, sites, i + 1, &request->reply);
    return ub_misused(request);
}

static bool detach(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    struct ub_span sites;
    if (!ub_take_extension(request, &extension) || !take_sites(request, &sites))
        return false;
    ub_probes_detach(extension, sites);
    if (!sites.size)
        ub_hooks_hand_over(extension, NULL);
    return true;
}

static bool probes(struct ub_request *request)
{
    struct ub_extension *extension = NULL;
    if (!ub_take_extension(request, &extension))
        return false;
    ub_probes_list(extension, &request->reply);
    return true;
}

static bool list_hooks(struct ub_request *request)
{
    ub_hooks_list(&request->reply);
    return true;
}

static bool set_hook(struct ub_request *request)
{
    struct unibpf_hook *hook = ub_hook_find(ub_take_word(&request->rest));
    struct ub_extension *extension = NULL;
    if (!hook)
        return ub_fail(&request->reply, "the application has no such hook");
    if (request->rest.size && !ub_take_extension(request, &extension))
        return false;

    const struct ub_extension *holder = hook->attached;
    if (extension && extension->type != ub_type_named(hook->type))
        return ub_fail(&request->reply, "hook %s takes the program type %s, not %s", hook->name,
                       hook->type, extension->type->name);
    if (extension && holder && holder != extension)
        return ub_fail(&request->reply, "hook %s already has extension %u; detach that first",
                       hook->name, holder->id);
    hook->attached = extension;
    return true;
}

const struct ub_command ub_attach_commands[] = {
    {"ext-probe", "ID entry|return|both SITES", probe},
    {"ext-detach", "ID [SITES]", detach},
    {"ext-probes", "ID", probes},
    {"hook-list", "", list_hooks},
    {"hook-set", "NAME [ID]", set_hook},
    {0},
};
