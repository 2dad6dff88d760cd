#include "hooks.h"

#include "extension.h"
#include "runtime.h"

static struct unibpf_hook *hooks[256];
static size_t hook_count;

struct unibpf_hook *ub_hook_find(struct ub_span name)
{
    for (size_t i = 0; i < hook_count; i++)
        if (ub_is(name, hooks[i]->name))
            return hooks[i];
    return NULL;
}

const char *unibpf_add_hook(struct unibpf_hook *hook)
{
    if (!ub_is_name(hook->name))
        return UB_NAME_RULE;
    if (ub_hook_find(ub_string(hook->name, SIZE_MAX)))
        return "there is already a hook of this name";
    if (!hook->type || !ub_type_named(hook->type))
        return "there is no such program type";
    if (hook_count == UB_COUNT(hooks))
        return "an application has at most 256 hooks";
    hook->attached = NULL;
    hooks[hook_count++] = hook;
    return NULL;
}

void ub_hooks_list(struct ub_text *reply)
{
    for (size_t i = 0; i < hook_count; i++) {
        const struct ub_extension *extension = hooks[i]->attached;
        ub_print(reply, "%s %s %u\n", hooks[i]->name, hooks[i]->type,
                 extension ? extension->id : 0);
    }
}

void ub_hooks_hand_over(const struct ub_extension *from, struct ub_extension *to)
{
    for (size_t i = 0; i < hook_count; i++)
        if (hooks[i]->attached == from)
            hooks[i]->attached = to;
}

uint64_t unibpf_call(struct unibpf_hook *hook, const void *context, const void *data, size_t size,
                     uint64_t fallback)
{
    struct ub_extension *extension = hook->attached;
    if (!extension)
        return fallback;
    bool busy = ub_set_busy(true);
    struct ub_run *run = &extension->run;
    uint64_t value = fallback;
    if (busy || run->in_use || size > UB_MAX_DATA) {
        extension->history.skipped++;
    } else {
        ub_run_prepare(run, (struct ub_span){data ? data : "", data ? size : 0}, 0);
        if (context)
            memcpy(run->box + UB_CONTEXT, context, extension->type->context_size);
        ub_run_publish_packet(run);
        ub_run_once(run, &value);
    }
    ub_set_busy(busy);
    return value;
}
