#include "preload.h"

#include "extension.h"
#include "hooks.h"
#include "machine.h"
#include "net/pipeline.h"

/* In front of each program's bundle. unibpf/images/linking.py writes it. */
struct record {
    char engine[16];
    char hook[64]; /* may be empty */
    uint64_t size;
};

extern const uint8_t image_programs[], image_programs_end[], image_pipeline[], image_pipeline_end[];

/* A loader keeps its bundle, or frees it. */
static struct ub_span copy_of(const uint8_t *start, size_t size)
{
    void *block = ub_allocate(size);
    if (!block)
        panic("there is no memory for the bundles in the image");
    return (struct ub_span){memcpy(block, start, size), size};
}

static bool attach(struct ub_extension *extension, struct ub_span name, struct ub_text *error)
{
    struct unibpf_hook *hook = ub_hook_find(name);
    if (!hook || extension->type != ub_type_named(hook->type))
        return ub_fail(error, "the application has no such hook for its type");
    hook->attached = extension;
    return true;
}

void preload_programs(struct unibpf *runtime)
{
    struct record record;
    for (const uint8_t *at = image_programs; at < image_programs_end; at += record.size) {
        char cause[200] = "";
        struct ub_text error = {.start = cause, .size = sizeof(cause) - 1};
        memcpy(&record, at, sizeof(record));
        at += sizeof(record);
        struct ub_span hook = ub_string(record.hook, sizeof(record.hook));
        const struct ub_engine *engine =
            ub_engine_named(ub_string(record.engine, sizeof(record.engine)));
        if (!engine || record.size > (size_t)(image_programs_end - at))
            panic("the list of programs in the image is damaged");
        struct ub_extension *extension =
            ub_extension_load(runtime, copy_of(at, record.size), engine, NULL, &error);
        if (!extension || (hook.size && !attach(extension, hook, &error)))
            panic("a program in the image cannot be loaded: %s", cause);
    }
}

void preload_pipeline(struct unibpf *runtime)
{
    char cause[200] = "";
    struct ub_text error = {.start = cause, .size = sizeof(cause) - 1};
    size_t size = image_pipeline_end - image_pipeline;
    if (size && !ub_pipeline_load(runtime, copy_of(image_pipeline, size), &error))
        panic("the pipeline in the image cannot be loaded: %s", cause);
}
