/* bpf_printk. Each message becomes an event. */
#include "helper.h"

#include <unibpf/helper_ids.h>

/* Both are Linux's limits. */
enum { MAX_MESSAGE = 1023, MAX_ARGUMENTS = 12 };

struct program_arguments {
    struct ub_arguments base;
    uint8_t *box;
    uint32_t count;
    uint32_t taken;
};

static bool next(struct ub_arguments *self, bool wide, uint64_t *value)
{
    struct program_arguments *arguments = (struct program_arguments *)self;
    if (arguments->taken >= arguments->count)
        return false;
    *value = *(uint64_t *)ub_at(arguments->box, UB_SCRATCH_KEY + 8 * arguments->taken++);
    return true;
}

static const uint8_t *memory(struct ub_arguments *self, uint64_t pointer)
{
    return ub_at(((struct program_arguments *)self)->box, pointer);
}

static struct ub_span string(struct ub_arguments *self, uint64_t pointer)
{
    return ub_string(memory(self, pointer), pointer ? MAX_MESSAGE : 0);
}

/* The `count` arguments are at UB_SCRATCH_KEY. */
static int64_t print(struct ub_run *run, uint32_t format_offset, uint32_t format_size,
                     uint32_t count)
{
    struct program_arguments arguments = {{next, string, memory}, run->box, .count = count};
    format_size = ub_min(format_size, UB_MAX_EVENT);
    struct ub_span format = ub_string(ub_at(run->box, format_offset), format_size);
    ub_charge(run, format.size);

    uint8_t *buffer = ub_at(run->box, UB_SCRATCH_VALUE);
    struct ub_text text = {.start = (char *)buffer, .size = MAX_MESSAGE};
    if (format.size == format_size || !ub_format(&text, format, &arguments.base))
        return -UB_EINVAL;
    ub_charge(run, text.used);
    ub_extension_emit(run->extension, UB_EVENT_PRINTK, NULL, (struct ub_span){buffer, text.used},
                      (struct ub_span){0});
    return (int64_t)text.used;
}

UB_HELPER(trace_printk, format, format_size, a, b, c)
{
    memcpy(ub_at(run->box, UB_SCRATCH_KEY), (uint64_t[]){a, b, c}, 3 * sizeof(a));
    return print(run, format, format_size, 3);
}

UB_HELPER(trace_vprintk, format, format_size, values, values_size, _5)
{
    uint32_t size = values_size;
    if (size % 8 || size > 8 * MAX_ARGUMENTS)
        return -UB_EINVAL;
    ub_move(run->box, UB_SCRATCH_KEY, values, size);
    return print(run, format, format_size, size / 8);
}

UB_HELPER(put_string, text, size, _3, _4, _5)
{
    struct ub_span message = ub_string(ub_at(run->box, text), MAX_MESSAGE);
    ub_charge(run, message.size);
    ub_extension_emit(run->extension, UB_EVENT_PRINTK, NULL, message, (struct ub_span){0});
    return 0;
}

const struct ub_helper ub_printk_helpers[] = {
    {6, "bpf_trace_printk", trace_printk, {UB_ARG_READABLE, UB_ARG_SIZE}, .trait = "formats"},
    {177, "bpf_trace_vprintk", trace_vprintk,
     .arguments = {UB_ARG_READABLE, UB_ARG_SIZE, UB_ARG_READABLE_OR_NULL, UB_ARG_SIZE_OR_ZERO},
     .trait = "formats"},
    {UNIBPF_FUNC_puts,
     "bpf_puts",
     put_string,
     {UB_ARG_READABLE, UB_ARG_SIZE},
     .trait = "reads-string"},
    {0},
};
