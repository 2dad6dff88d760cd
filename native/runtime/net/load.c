/* Makes a pipeline from its bundle, whose format is in docs/bundles.md. */
#include "element.h"
#include "extension.h"
#include "runtime.h"

enum { SETTING_NAME = 24, MOST_AREAS = 16384, MOST_BUFFERS = 1 << 19 };

static bool malformed(struct ub_text *error)
{
    return ub_fail(error, "this is not the bundle of a pipeline, or it is malformed");
}

static struct ub_span find_setting(struct ub_span settings, const char *name)
{
    uint32_t type = 0;
    for (struct ub_span body; ub_take_section(&settings, &type, &body);)
        if (body.size >= SETTING_NAME && ub_is(ub_string(body.start, SETTING_NAME), name))
            return (struct ub_span){body.start + SETTING_NAME, body.size - SETTING_NAME};
    return (struct ub_span){0};
}

struct ub_span ub_setting(const struct ub_element *element, const char *name)
{
    return find_setting(element->settings, name);
}

bool ub_setting_copy(const struct ub_element *element, const char *name, void *to, size_t size)
{
    struct ub_span setting = ub_setting(element, name);
    return setting.start && setting.size == size && memcpy(to, setting.start, size);
}

uint64_t ub_number(const struct ub_element *element, const char *name)
{
    uint64_t number = 0;
    ub_setting_copy(element, name, &number, sizeof(number));
    return number;
}

void *ub_element_allocate(struct ub_element *element, size_t size, struct ub_text *error)
{
    element->block = ub_allocate(size);
    if (!element->block)
        ub_print(error, "the guest is out of memory: it needs %zu KiB", size >> 10);
    return element->block;
}

/* What the sections add up to. */
struct survey {
    const struct ub_claims *claims;
    uint32_t count;
    size_t extra; /* bytes of states and outputs */
};

static size_t outputs_size(struct ub_span settings)
{
    return find_setting(settings, "outputs").size / 8 * sizeof(struct ub_output);
}

static bool survey(struct ub_span sections, struct survey *found, struct ub_text *error)
{
    uint32_t type = 0;
    for (struct ub_span body; sections.size;) {
        if (!ub_take_section(&sections, &type, &body))
            return malformed(error);
        if (type == UB_SECTION_ELEMENT) {
            struct ub_span name = find_setting(body, "class");
            const struct ub_element_class *class = ub_element_class_named(name);
            if (!class) {
                ub_print(error, "this guest has no element class ");
                ub_write(error, name.start, ub_min(name.size, 100));
                return false;
            }
            found->count++;
            found->extra += ub_round_up(class->state_size, 8) + outputs_size(body);
        } else if (type == UB_SECTION_CLAIMS && body.size == sizeof(struct ub_claims)) {
            found->claims = (const void *)body.start;
        } else if (!(type & UB_SECTION_OPTIONAL)) {
            return malformed(error);
        }
    }
    if (!found->claims || found->count > UB_MAX_ELEMENTS)
        return malformed(error);
    if (!found->count)
        return ub_fail(error, "the pipeline has no elements");
    return ub_admit_claims(found->claims, error);
}

static void lay_out(struct ub_pipeline *pipeline, struct ub_span sections, uint32_t count)
{
    uint8_t *extra = (uint8_t *)&pipeline->elements[count];
    uint32_t type = 0;
    for (struct ub_span body; ub_take_section(&sections, &type, &body);) {
        if (type != UB_SECTION_ELEMENT)
            continue;
        struct ub_element *element = &pipeline->elements[pipeline->count++];
        *element =
            (struct ub_element){ub_element_class_named(find_setting(body, "class")), pipeline,
                                .settings = body, .outputs = (struct ub_output *)extra};
        element->state = extra + outputs_size(body);
        element->input_count = ub_number(element, "inputs");
        extra += outputs_size(body) + ub_round_up(element->class->state_size, 8);
    }
}

static bool connect(struct ub_element *element)
{
    const struct ub_pipeline *pipeline = element->pipeline;
    struct ub_span outputs = ub_setting(element, "outputs");
    const uint32_t *words = (const uint32_t *)outputs.start;
    for (; element->output_count < outputs.size / 8; words += 2) {
        const struct ub_element *target = &pipeline->elements[ub_min(words[0], pipeline->count)];
        if (words[0] >= pipeline->count || !target->class->handle ||
            words[1] >= target->input_count)
            return false;
        element->outputs[element->output_count++] =
            (struct ub_output){.element = words[0], words[1]};
    }
    return true;
}

/* A program's bundle stands on its own signature, so it is loaded like any other. */
static bool load_program(struct ub_element *element, struct ub_text *error)
{
    struct ub_span program = ub_setting(element, "program");
    const struct ub_engine *engine = ub_engine_named(ub_setting(element, "engine"));
    if (!program.start)
        return true;
    void *copy = engine ? ub_allocate(program.size) : NULL;
    if (!copy)
        return ub_fail(error,
                       engine ? "the guest is out of memory" : "this guest lacks its engine");
    program.start = memcpy(copy, program.start, program.size);
    struct ub_pipeline *pipeline = element->pipeline;
    element->extension =
        ub_extension_load(pipeline->runtime, program, engine, pipeline->box, error);
    if (element->extension)
        element->extension->element = element;
    return element->extension;
}

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct ub_span name = ub_setting(element, "name");
    ub_write(error, name.start, ub_min(name.size, 200));
    ub_print(error, ": ");
    if (!(connect(element) || malformed(error)) || !load_program(element, error) ||
        (element->class->start && !element->class->start(element, error)))
        return false;
    error->used = 0;
    return true;
}

static bool build(struct ub_pipeline *pipeline, struct ub_text *error)
{
    uint64_t ordinary = 0;
    uint64_t large = 0;
    struct ub_element **last_task = &pipeline->tasks;
    pipeline->box = ub_box_create(MOST_AREAS);
    if (!pipeline->box)
        return ub_fail(error, "the guest is out of memory");
    pipeline->now = ub_program_clock(pipeline->runtime);
    if (!pipeline->runtime->settings.manual_clock)
        pipeline->epoch = unibpf_port_unix_seconds() * UB_SECOND - pipeline->now;

    for (struct ub_element *each = pipeline->elements; each < pipeline->elements + pipeline->count;
         each++) {
        if (!start(each, error))
            return false;
        ordinary += ub_min(ub_number(each, "buffers"), MOST_BUFFERS);
        large += ub_min(ub_number(each, "large_buffers"), MOST_BUFFERS);
        if (each->class->task) {
            *last_task = each;
            last_task = &each->next_task;
        }
    }
    return ub_pool_init(&pipeline->pool, pipeline->box, ordinary, large, error);
}

bool ub_pipeline_load(struct unibpf *runtime, struct ub_span bundle, struct ub_text *error)
{
    const struct ub_header *header = ub_bundle_header(bundle, error);
    struct ub_span sections;
    struct survey found = {0};
    struct ub_pipeline *pipeline = NULL;
    if (header && ub_admit_key(runtime, header->key, error) &&
        ub_bundle_open(bundle, &sections, error) && survey(sections, &found, error) &&
        (!runtime->pipeline || ub_fail(error, "this guest already has a pipeline"))) {
        pipeline =
            ub_allocate(sizeof(*pipeline) + found.count * sizeof(struct ub_element) + found.extra);
        if (!pipeline)
            ub_print(error, "the guest is out of memory");
    }
    if (!pipeline) {
        ub_free((void *)bundle.start);
        return false;
    }
    pipeline->runtime = runtime;
    pipeline->bundle = (void *)bundle.start;
    pipeline->notes = ub_find_section(sections, UB_SECTION_NOTES);
    lay_out(pipeline, sections, found.count);
    if (!build(pipeline, error)) {
        ub_pipeline_destroy(pipeline);
        return false;
    }
    ub_devices_open(pipeline);
    runtime->pipeline = pipeline;
    return true;
}

void ub_pipeline_destroy(struct ub_pipeline *pipeline)
{
    if (!pipeline)
        return;
    for (uint32_t i = 0; i < pipeline->count; i++) {
        if (pipeline->elements[i].extension)
            ub_extension_unload(pipeline->elements[i].extension, true);
        ub_free(pipeline->elements[i].block);
    }
    ub_box_leave(pipeline->box);
    ub_free(pipeline->pool.all);
    ub_free(pipeline->bundle);
    ub_free(pipeline);
}
