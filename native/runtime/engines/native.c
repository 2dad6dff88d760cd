/* The native engine: machine code from the host, behind gates that lead to the runtime. */
#include "extension.h"

static void write_address(struct ub_text *gate, const char *load, const void *address)
{
    ub_write(gate, load, 2);
    ub_write(gate, (const void *)&address, sizeof(address));
}

/* The code passes its budget as the sixth argument and gets it back as the second result. It never
 * holds an address of the runtime's. */
static void write_helper_gate(struct ub_text gate, struct ub_run *run, const void *function)
{
    write_address(&gate, "\x48\xb8", run);      /* mov rax, run */
    ub_write(&gate, "\x4c\x89\x08", 3);         /* mov [rax], r9 */
    ub_write(&gate, "\x49\x89\xc1\x50", 4);     /* mov r9, rax; push rax */
    write_address(&gate, "\x48\xb8", function); /* mov rax, function */
    ub_write(&gate, "\xff\xd0\x5a", 3);         /* call rax; pop rdx */
    ub_write(&gate, "\x48\x8b\x12\xc3", 4);     /* mov rdx, [rdx]; ret */
}

static void write_stop_gate(struct ub_text gate, struct ub_run *run, const void *function)
{
    write_address(&gate, "\x48\xbf", run);      /* mov rdi, run */
    write_address(&gate, "\x48\xb8", function); /* mov rax, function */
    ub_write(&gate, "\xff\xe0", 2);             /* jmp rax */
}

static struct ub_text gate_before(uint8_t *code, size_t number)
{
    return (struct ub_text){.start = (char *)code - (number + 1) * UB_GATE_SIZE,
                            .size = UB_GATE_SIZE};
}

static const struct ub_bundle_native *find_code(const struct ub_bundle *bundle, uint32_t index)
{
    for (uint32_t i = 0; i < bundle->native_count; i++) {
        const struct ub_native_header *header = bundle->natives[i].header;
        if (header->program == index &&
            ub_is(ub_string(header->architecture, SIZE_MAX), UB_ARCHITECTURE))
            return &bundle->natives[i];
    }
    return NULL;
}

static bool load(struct ub_extension *extension, uint32_t index, struct ub_text *error)
{
    struct ub_program *program = &extension->programs[index];
    const struct ub_bundle_native *native = find_code(&extension->bundle, index);
    if (!native)
        return ub_fail(error, "the bundle has no native code for %s: use the engine jit or interp",
                       UB_ARCHITECTURE);

    size_t helpers = extension->bundle.helper_count;
    size_t gates = ub_round_up((UB_GATE_FIRST_HELPER + helpers) * UB_GATE_SIZE, 64);
    program->block = ub_allocate(gates + native->code.size);
    if (!program->block)
        return ub_fail(error, "the guest is out of memory");
    uint8_t *code =
        memcpy((uint8_t *)program->block + gates, native->code.start, native->code.size);
    write_stop_gate(gate_before(code, UB_GATE_OUT_OF_BUDGET), program->run, ub_run_out_of_budget);
    write_stop_gate(gate_before(code, UB_GATE_TOO_DEEP), program->run, ub_run_too_deep);
    for (size_t i = 0; i < helpers; i++)
        write_helper_gate(gate_before(code, UB_GATE_FIRST_HELPER + i), program->run,
                          extension->helpers[i]->function);

    program->machine_code = (struct ub_span){code, native->code.size};
    program->entry = (ub_entry *)(code + native->header->entry);
    return ub_seal_code(program->block) || ub_fail(error, "the guest cannot make code executable");
}

static void unload(struct ub_program *program)
{
    ub_free(program->block);
}

const struct ub_engine ub_native_engine = {"native", load, unload};
