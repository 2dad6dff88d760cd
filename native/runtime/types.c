/* Program types: the built-in ones, then the application's. */
#include "memory.h"
#include "spec.h"
#include "unibpf.h"

#include <unibpf/contexts.h>

#define POINTERS(context) .data = offsetof(context, data), .data_end = offsetof(context, data_end)
#define WITH_META(context)                                                                         \
    .context_size = sizeof(context), POINTERS(context), .data_meta = offsetof(context, data_meta), \
    .port = UB_ABSENT

enum { BUILT_IN = 4, MAX_ADDED = 16, MAX_CONTEXT = 4096, FIRST_APPLICATION_ID = 0x100 };

struct ub_program_type ub_types[BUILT_IN + MAX_ADDED + 1] = {
    {UB_EXECUTABLE, "executable", WITH_META(struct executable_md)},
    {UB_BPFFILTER, "bpffilter", .returns_32_bits = true,
     .context_size = sizeof(struct bpffilter_md), POINTERS(struct bpffilter_md),
     .data_meta = UB_ABSENT, .port = offsetof(struct bpffilter_md, port)},
    /* Linux's xdp_md. The port is its ingress_ifindex. */
    {UB_XDP, "xdp", .returns_32_bits = true, .context_size = 24, .data = 0, .data_end = 4,
     .data_meta = 8, .port = 12},
    {UB_TRACER, "tracer", .privileged = true, WITH_META(struct tracer_md)},
};

const struct ub_program_type *ub_type_named(const char *name)
{
    for (size_t i = 0; ub_types[i].name; i++)
        if (ub_is(ub_string(name, SIZE_MAX), ub_types[i].name))
            return &ub_types[i];
    return NULL;
}

const char *unibpf_add_type(const struct unibpf_type *type)
{
    static uint32_t added;
    if (!ub_is_name(type->name))
        return UB_NAME_RULE;
    if (ub_type_named(type->name))
        return "there is already a program type of this name";
    if (type->context_size > MAX_CONTEXT || (type->has_data && type->context_size < 16))
        return "a context has at most 4096 bytes, and with data at least 16";
    if (added == MAX_ADDED)
        return "an application has at most 16 program types";
    struct ub_program_type *row = ub_types;
    while (row->name)
        row++;
    *row = (struct ub_program_type){
        .id = FIRST_APPLICATION_ID + added++,
        .name = type->name,
        .privileged = type->privileged,
        .context_size = type->context_size,
        .data = type->has_data ? 0 : UB_ABSENT,
        .data_end = type->has_data ? 8 : UB_ABSENT,
        .data_meta = UB_ABSENT,
        .port = UB_ABSENT,
    };
    return NULL;
}
