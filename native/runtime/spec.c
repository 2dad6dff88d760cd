#include "spec.h"

#include "maps/map.h"

static const struct ub_helper *const helper_lists[] = {
    ub_map_helpers,    ub_system_helpers, ub_printk_helpers,  ub_output_helpers,
    ub_packet_helpers, ub_store_helpers,  ub_tracing_helpers, ub_application_helpers};

/* Runs what follows with `helper` at each. */
#define FOR_EACH_HELPER()                                                                          \
    for (size_t list = 0; list < UB_COUNT(helper_lists); list++)                                   \
        for (const struct ub_helper *helper = helper_lists[list]; helper->name; helper++)

static void print_type(struct ub_text *text, const struct ub_program_type *type)
{
    ub_print(text, "%x,%s:%u,%x,%x,%x,%x", type->id, type->name, type->privileged,
             type->context_size, type->data, type->data_end, type->data_meta);
}

static bool is_restricted(const struct ub_helper *helper)
{
    return helper->only || helper->privileged;
}

static bool is_offered(const struct ub_helper *helper, const struct ub_program_type *type, bool lab)
{
    if (helper->privileged)
        return type->privileged || (lab && type->id == UB_EXECUTABLE);
    return !helper->only || helper->only == type->id;
}

static void print_helper(struct ub_text *text, const struct ub_helper *helper,
                         const struct ub_program_type *type)
{
    ub_print(text, "%x,%x:%s(", helper->id, is_restricted(helper) ? type->id : 0, helper->name);
    for (size_t i = 0; i < UB_COUNT(helper->arguments) && helper->arguments[i]; i++)
        ub_print(text, "%s%x", i ? "," : "", helper->arguments[i]);
    ub_print(text, ")->%x", helper->returns);
}

static void print_traits(struct ub_text *text, const struct ub_helper *helper)
{
    if (helper->map_types)
        ub_print(text, " maps=%x", helper->map_types);
    if (helper->trait)
        ub_print(text, " %s", helper->trait);
}

/* Each list is written with a separator after every item. A line end replaces the last. */
static void end_list(struct ub_text *text)
{
    text->used -= text->start[text->used - 1] == ';';
    ub_print(text, "\n");
}

void ub_spec_print(struct ub_text *text, bool lab)
{
    ub_print(text, "bpf-helper-info=");
    FOR_EACH_HELPER () {
        /* A restricted helper is listed once for each type that has it. */
        for (size_t i = 0; is_restricted(helper) ? ub_types[i].name != NULL : !i; i++) {
            if (is_offered(helper, &ub_types[i], lab)) {
                print_helper(text, helper, &ub_types[i]);
                ub_print(text, ";");
            }
        }
    }
    end_list(text);

    ub_print(text, "bpf-prog-type-info=");
    for (size_t i = 0; ub_types[i].name; i++) {
        print_type(text, &ub_types[i]);
        ub_print(text, ";");
    }
    end_list(text);

    ub_print(text, "bpf-helper-traits=");
    FOR_EACH_HELPER () {
        if (helper->map_types || helper->trait) {
            ub_print(text, "%x", helper->id);
            print_traits(text, helper);
            ub_print(text, ";");
        }
    }
    end_list(text);

    ub_print(text, "bpf-map-type-info=");
    for (size_t i = 0; ub_map_types[i].name; i++)
        ub_print(text, "%x,%s;", ub_map_types[i].id, ub_map_types[i].name);
    end_list(text);
    ub_print(text, "bpf-abi-info=%x,%s\n", UB_ABI, UB_ARCHITECTURE);
}

static bool reads(struct ub_text text, struct ub_span wording)
{
    return ub_equal((struct ub_span){(const uint8_t *)text.start, text.used}, wording);
}

/* The hex number that a wording starts with. It only narrows a search, since printing is slow. */
static uint32_t id_in(struct ub_span wording)
{
    uint32_t id = 0;
    for (size_t i = 0; i < wording.size && wording.start[i] != ','; i++)
        id = id << 4 | (wording.start[i] % 16 + (wording.start[i] > '9' ? 9 : 0));
    return id;
}

const struct ub_program_type *ub_spec_find_type(struct ub_span wording)
{
    for (size_t i = 0; ub_types[i].name; i++) {
        char buffer[512];
        struct ub_text text = UB_TEXT(buffer);
        print_type(&text, &ub_types[i]);
        if (reads(text, wording))
            return &ub_types[i];
    }
    return NULL;
}

const struct ub_helper *ub_spec_find_helper(struct ub_span wording,
                                            const struct ub_program_type *type, bool lab)
{
    uint32_t id = id_in(wording);
    FOR_EACH_HELPER () {
        if (helper->id != id)
            continue;
        char buffer[512];
        struct ub_text text = UB_TEXT(buffer);
        print_helper(&text, helper, type);
        print_traits(&text, helper);
        if (reads(text, wording) && is_offered(helper, type, lab))
            return helper;
    }
    return NULL;
}

const struct ub_helper *ub_helper_named(const char *name)
{
    FOR_EACH_HELPER ()
        if (ub_is(ub_string(name, SIZE_MAX), helper->name))
            return helper;
    return NULL;
}
