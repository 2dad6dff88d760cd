/* The native engine: machine code from the host, behind gates that lead to the runtime. */
#include "extension.h"
#include "gates.h"

static void write_gate(struct ub_run *run, uint8_t *code, size_t number, const void *function)
{
    struct ub_text gate = {.start = (char *)code - (number + 1) * UB_GATE_SIZE,
                           .size = UB_GATE_SIZE};
    if (run->isolation.used)
        ub_write_isolated_gate(gate, number, run, function);
    else if (number < UB_GATE_FIRST_HELPER)
        ub_write_stop_gate(gate, run, function);
    else
        ub_write_helper_gate(gate, run, function);
}

static void write_gates(struct ub_extension *extension, uint8_t *code)
{
    struct ub_run *run = &extension->run;
    write_gate(run, code, UB_GATE_OUT_OF_BUDGET, ub_run_out_of_budget);
    write_gate(run, code, UB_GATE_TOO_DEEP, ub_run_too_deep);
    for (size_t i = 0; i < extension->bundle.helper_count; i++)
        write_gate(run, code, UB_GATE_FIRST_HELPER + i, extension->helpers[i]->function);
}

static const struct ub_bundle_native *find_code(const struct ub_bundle *bundle)
{
    for (uint32_t i = 0; i < bundle->native_count; i++) {
        const struct ub_native_header *header = bundle->natives[i].header;
        if (ub_is(ub_string(header->architecture, SIZE_MAX), UB_ARCHITECTURE))
            return &bundle->natives[i];
    }
    return NULL;
}

static bool load(struct ub_extension *extension, uint32_t index, struct ub_text *error)
{
    struct ub_program *program = &extension->programs[index];
    const struct ub_bundle_native *native = find_code(&extension->bundle);
    if (index)
        return true; /* the first program's code holds it, and its own trampoline */
    if (!native)
        return ub_fail(error,
                       "the bundle has no native code for %s: sign it for that architecture too, "
                       "or use the engine jit",
                       UB_ARCHITECTURE);

    size_t helpers = extension->bundle.helper_count;
    size_t gates = ub_round_up((UB_GATE_FIRST_HELPER + helpers) * UB_GATE_SIZE, 64);
    program->block = ub_allocate(gates + native->code.size);
    if (!program->block)
        return ub_fail(error, "the guest is out of memory");
    uint8_t *code =
        memcpy((uint8_t *)program->block + gates, native->code.start, native->code.size);
    write_gates(extension, code);

    program->machine_code = (struct ub_span){code, native->code.size};
    program->entry = (ub_entry *)(code + native->header->entry);
    program->takes_bursts = extension->type->id == UB_XDP || extension->type->id == UB_BPFFILTER;
    if (!ub_seal_code(program->block))
        return ub_fail(error, "the guest cannot make code executable");
    if (program->run->isolation.used) {
        unibpf_port_expose_code(program->block, gates + native->code.size);
        program->isolated = program->entry;
        program->entry = ub_isolated_enter;
    }
    return true;
}

static void unload(struct ub_program *program)
{
    ub_free(program->block);
}

const struct ub_engine ub_native_engine = {"native", load, unload};
