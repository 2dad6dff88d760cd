#include "runtime.h"

#include "extension.h"
#include "net/pipeline.h"

const struct ub_engine *const ub_engines[] = {&ub_native_engine, &ub_jit_engine, &ub_interp_engine,
                                              NULL};

bool ub_busy;

void ub_yield(void)
{
    bool busy = ub_set_busy(false);
    unibpf_port_yield();
    ub_set_busy(busy);
}

static const char *read_setting(struct unibpf *runtime, struct ub_span word)
{
    struct ub_settings *settings = &runtime->settings;
    uint64_t number = 0;
    if (ub_take_prefix(&word, "key=")) {
        if (settings->key_count == UB_MAX_KEYS)
            return "a guest can trust at most 16 keys";
        if (word.size != 2 * sizeof(settings->keys[0]) ||
            !ub_parse_hex(word, settings->keys[settings->key_count++]))
            return "unibpf.key must be 64 hex digits";
    } else if (ub_take_prefix(&word, "budget=")) {
        if (!ub_parse_decimal(word, &number) || !number || number > UINT32_MAX)
            return "unibpf.budget must be from 1 to 4294967295";
        settings->budget = (int64_t)number;
    } else if (ub_take_prefix(&word, "clock=")) {
        settings->manual_clock = true;
        if (!ub_parse_decimal(word, &runtime->manual_ns))
            return "unibpf.clock must be an unsigned 64-bit number of nanoseconds";
    } else if (ub_take_prefix(&word, "seed=")) {
        if (!ub_parse_decimal(word, &runtime->random_state))
            return "unibpf.seed must be an unsigned 64-bit number";
    } else if (ub_take_prefix(&word, "share=")) {
        if (word.size >= sizeof(settings->share))
            return "the shared folder's path is too long";
        memcpy(settings->share, word.start, word.size);
    } else if (ub_is(word, "allow_unverified")) {
        settings->allow_unverified = true;
    } else if (ub_is(word, "lab")) {
        settings->lab = true;
    } else {
        return "the command line has an unknown unibpf setting";
    }
    return NULL;
}

struct unibpf *unibpf_start(const char *settings, void *console, const char **error)
{
    struct unibpf *runtime = ub_allocate(sizeof(*runtime));
    *error = "there is not enough memory for the runtime";
    if (!runtime)
        return NULL;
    runtime->settings.budget = UB_DEFAULT_BUDGET;
    runtime->boot_id = unibpf_port_random();
    runtime->random_state = unibpf_port_random();
    runtime->console.port = console;

    *error = NULL;
    for (struct ub_span line = ub_string(settings, SIZE_MAX); line.size && !*error;) {
        struct ub_span word = ub_take_word(&line);
        if (ub_take_prefix(&word, "unibpf."))
            *error = read_setting(runtime, word);
    }
    if (!*error)
        return runtime;
    ub_free(runtime);
    return NULL;
}

void unibpf_stop(struct unibpf *runtime)
{
    ub_pipeline_destroy(runtime->pipeline);
    while (runtime->extension_count)
        ub_extension_unload(runtime->extensions[0], true);
    ub_store_close(&runtime->store);
    ub_store_close(&runtime->symbols);
    ub_free(runtime->console.upload);
    ub_free(runtime);
}
