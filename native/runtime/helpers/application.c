/* The application's own helpers. They are plain C, so the runtime stands between them and the box.
 */
#include "helper.h"
#include "probes/machine.h"
#include "unibpf.h"

enum { FIRST_ID = 0x20000, CALL_COST = 32 };

/* A helper is not told which one it is, so each gets a function of its own. */
#define EACH_OF_8(DO, tens)                                                                        \
    DO(tens##0) DO(tens##1) DO(tens##2) DO(tens##3) DO(tens##4) DO(tens##5) DO(tens##6) DO(tens##7)
#define EACH_INDEX(DO) EACH_OF_8(DO, 00) EACH_OF_8(DO, 01) EACH_OF_8(DO, 02) EACH_OF_8(DO, 03)
enum { MAX_HELPERS = 040 };

struct ub_helper ub_application_helpers[MAX_HELPERS + 1];
static const struct unibpf_helper *registered[MAX_HELPERS];
static size_t count;

/* Any fault must come before the call, where it cannot cut the application's code short. */
static uint64_t call(size_t index, uint64_t values[5], struct ub_run *run)
{
    const enum ub_argument *kinds = ub_application_helpers[index].arguments;
    ub_charge(run, CALL_COST);
#pragma GCC unroll 4 /* so that no index depends on a branch */
    for (size_t i = 0; i < 4; i++) {
        if (kinds[i] != UB_ARG_READABLE && kinds[i] != UB_ARG_WRITABLE)
            continue;
        uint32_t size = values[i + 1];
        ub_charge_bytes(run, size);
        ub_touch(run->box, values[i], size);
        if (kinds[i] == UB_ARG_WRITABLE)
            ub_zero(run->box, values[i], size);
        values[i] = (uintptr_t)ub_at(run->box, values[i]);
        values[i + 1] = size;
    }
    ub_fence();
    bool in_probe = run->extension->type->id == UB_TRACER;
    if (in_probe)
        ub_vectors_save();
    uint64_t result =
        registered[index]->function(values[0], values[1], values[2], values[3], values[4]);
    if (in_probe)
        ub_vectors_restore();
    ub_fence(); /* or a guess in the application's code could reach the program */
    return result;
}

#define DEFINE(index)                                                                              \
    UB_HELPER(call_##index, a, b, c, d, e)                                                         \
    {                                                                                              \
        return call(index, (uint64_t[]){a, b, c, d, e}, run);                                      \
    }
#define LIST(index) call_##index,
EACH_INDEX(DEFINE)
static ub_helper_function *const functions[] = {EACH_INDEX(LIST)};

static bool read_arguments(const char *letters, enum ub_argument kinds[5])
{
    for (size_t at = 0; letters && *letters; letters++) {
        bool memory = *letters == 'r' || *letters == 'w';
        if ((!memory && *letters != 'n') || at + memory >= 5)
            return false;
        if (memory)
            kinds[at++] = *letters == 'r' ? UB_ARG_READABLE : UB_ARG_WRITABLE;
        kinds[at++] = memory ? UB_ARG_SIZE_OR_ZERO : UB_ARG_ANYTHING;
    }
    return true;
}

const char *unibpf_add_helper(const struct unibpf_helper *helper)
{
    const struct ub_program_type *type = helper->only ? ub_type_named(helper->only) : NULL;
    struct ub_helper row = {FIRST_ID + count, helper->name, .only = type ? type->id : UB_ANY_TYPE};
    if (!ub_is_name(helper->name))
        return UB_NAME_RULE;
    if (ub_helper_named(helper->name))
        return "there is already a helper of this name";
    if (helper->only && !type)
        return "there is no such program type";
    if (!helper->function || !read_arguments(helper->arguments, row.arguments))
        return "a helper needs a function, and up to five arguments given as n, r or w";
    if (count == MAX_HELPERS)
        return "an application has at most 32 helpers";
    row.function = functions[count];
    registered[count] = helper;
    ub_application_helpers[count++] = row;
    return NULL;
}
