/* The interp and jit engines: uBPF, patched to stay in the box. */
#include "code.h"
#include "extension.h"

#include <ubpf_int.h>

/* The longest code that the JIT emits for an instruction, and for everything else. */
enum { JIT_BYTES_EACH = 128, JIT_BYTES_FIXED = 1024 };

/* uBPF sets r10 to the sum of its last two arguments, which here are plain numbers. */
static struct ub_outcome interpret(uint8_t *box, uint64_t context, uint64_t table, int64_t budget,
                                   const struct ub_program *program)
{
    uint64_t value = 0;
    program->run->budget = budget;
    ubpf_exec_ex(program->vm, (void *)context, 0, &value, NULL, UB_STACK_TOP);
    return (struct ub_outcome){value, program->run->budget};
}

static struct ub_outcome run_jitted(uint8_t *box, uint64_t context, uint64_t table, int64_t budget,
                                    const struct ub_program *program)
{
    program->run->budget = budget;
    uint64_t value = ((ubpf_jit_ex_fn)program->block)((void *)context, 0, NULL, UB_STACK_TOP);
    return (struct ub_outcome){value, program->run->budget};
}

/* uBPF knows nothing of maps, and numbers its helpers from 0. */
static const char *resolve(struct ub_extension *extension, struct ub_instruction *instruction)
{
    if (instruction->opcode == UB_OP_LDDW && instruction->src) {
        uint32_t reference = (uint32_t)instruction->imm + 1;
        const struct ub_map *map = ub_extension_map(extension, reference);
        if (!map)
            return "the bundle has no such map";
        bool value = instruction->src == UB_LDDW_MAP_VALUE;
        instruction[0].imm = (int32_t)(value ? map->layout.offset + instruction[1].imm : reference);
        instruction[0].src = 0;
        instruction[1].imm = 0;
    } else if (instruction->opcode == UB_OP_CALL && instruction->src == UB_CALL_HELPER) {
        uint32_t i = 0;
        while (i < extension->bundle.helper_count &&
               extension->helpers[i]->id != (uint32_t)instruction->imm)
            i++;
        instruction->imm = (int32_t)i;
        return i < extension->bundle.helper_count ? NULL : "the bundle does not claim this helper";
    }
    return NULL;
}

static void configure(struct ub_extension *extension, struct ubpf_vm *vm, uint32_t *costs)
{
    vm->box = (struct ubpf_box){
        .base = extension->run.box,
        .mask = ub_claims(extension, UB_WITHOUT_BOX) ? UINT64_MAX : UINT32_MAX,
        .budget = &extension->run.budget,
        .costs = costs,
        .deepest_frame = UB_STACK_TOP - (UB_MAX_FRAMES - 1) * UB_FRAME_SIZE,
        .cookie = &extension->run,
        .out_of_budget = ub_run_out_of_budget,
        .too_deep = ub_run_too_deep,
    };
    ubpf_toggle_bounds_check(vm, false);
    ubpf_toggle_readonly_bytecode(vm, false);
    for (uint32_t i = 0; i < extension->bundle.helper_count; i++) {
        const struct ub_helper *helper = extension->helpers[i];
        ubpf_register(vm, i, helper->name, as_external_function_t(helper->function));
        /* A tail call that succeeds returns 0, and the program must then end at once. */
        if (helper->returns == UB_RETURN_INTEGER_OR_NEVER)
            ubpf_set_unwind_function_index(vm, i);
    }
}

static bool report(struct ub_text *error, char *message)
{
    ub_print(error, "uBPF cannot load the program: %s", message ? message : "out of memory");
    ub_free(message);
    return false;
}

static bool load_code(struct ub_extension *extension, struct ub_program *program,
                      struct ub_instruction *code, struct ub_text *error)
{
    uint32_t at = 0;
    const char *flaw = ub_code_check(code, program->length, program->vm->box.costs, &at);
    for (uint32_t pc = 0; !flaw && pc < program->length; pc++) {
        at = pc;
        flaw = resolve(extension, &code[pc]);
    }
    if (flaw)
        return ub_fail(error, "instruction %u cannot be loaded: %s", at, flaw);
    if (ub_claims(extension, UB_WITHOUT_BUDGET))
        memset(program->vm->box.costs, 0, program->length * sizeof(uint32_t));
    char *message = NULL;
    return !ubpf_load(program->vm, code, program->length * sizeof(*code), &message) ||
           report(error, message);
}

static bool load_interp(struct ub_extension *extension, uint32_t index, struct ub_text *error)
{
    struct ub_program *program = &extension->programs[index];
    struct ub_span source = extension->bundle.programs[index].code;
    program->entry = interpret;
    program->vm = ubpf_create();
    if (!program->vm)
        return report(error, NULL);
    configure(extension, program->vm, ub_allocate(program->length * sizeof(uint32_t)));
    struct ub_instruction *code = ub_allocate(source.size);
    bool loaded =
        code && program->vm->box.costs
            ? load_code(extension, program, memcpy(code, source.start, source.size), error)
            : report(error, NULL);
    ub_free(code);
    return loaded;
}

static bool load_jit(struct ub_extension *extension, uint32_t index, struct ub_text *error)
{
    struct ub_program *program = &extension->programs[index];
    if (!load_interp(extension, index, error))
        return false;
    size_t size = JIT_BYTES_FIXED + (size_t)program->length * JIT_BYTES_EACH;
    uint8_t *draft = ub_allocate(size);
    char *message = NULL;
    if (draft && !ubpf_translate_ex(program->vm, draft, &size, &message, ExtendedJitMode))
        program->block = ub_allocate(size);
    if (draft && program->block)
        memcpy(program->block, draft, size);
    ub_free(draft);
    if (!program->block || !ub_seal_code(program->block))
        return report(error, message);
    /* What follows the code is a table of the guest's addresses, which the code does not use. */
    size = program->vm->jitted_result.external_dispatcher_offset;
    program->machine_code = (struct ub_span){program->block, size};
    program->entry = run_jitted;
    return true;
}

static void unload(struct ub_program *program)
{
    if (program->vm) {
        ub_free(program->vm->box.costs);
        ubpf_destroy(program->vm);
    }
    ub_free(program->block);
}

const struct ub_engine ub_interp_engine = {"interp", load_interp, unload};
const struct ub_engine ub_jit_engine = {"jit", load_jit, unload};
