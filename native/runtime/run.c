#include "run.h"

#include "engines/gates.h"
#include "extension.h"
#include "runtime.h"

static inline void set_pointer(uint8_t *box, uint32_t field, bool wide, uint64_t offset)
{
    if (field == UB_ABSENT)
        return;
    if (wide)
        *(ub_box_u64 *)(box + UB_CONTEXT + field) = offset;
    else
        *(ub_box_u32 *)(box + UB_CONTEXT + field) = offset;
}

void ub_run_publish_packet(struct ub_run *run)
{
    const struct ub_program_type type = *run->extension->type;
    uint8_t *box = run->box;
    bool wide = type.data_end - type.data == sizeof(uint64_t);
    struct ub_extent packet = ub_slots(box)->each[0].packet;
    set_pointer(box, type.data, wide, packet.data);
    set_pointer(box, type.data_end, wide, packet.end);
    set_pointer(box, type.data_meta, wide, packet.meta);
}

struct ub_span ub_run_packet(const struct ub_run *run)
{
    return ub_slot_packet(run->box, 0, UB_PACKET, UB_PACKET + UB_PACKET_AREA);
}

void ub_run_prepare(struct ub_run *run, struct ub_span data, uint32_t port)
{
    const struct ub_program_type *type = run->extension->type;
    ub_set_only_packet(run->box, (struct ub_extent){.floor = UB_PACKET_DATA - UB_HEADROOM,
                                                    .meta = UB_PACKET_DATA,
                                                    .data = UB_PACKET_DATA,
                                                    .end = UB_PACKET_DATA + data.size,
                                                    .ceiling = UB_PACKET + UB_PACKET_AREA});
    memcpy(run->box + UB_PACKET_DATA, data.start, data.size);
    run->box[UB_PACKET_DATA + data.size] = 0; /* so that text can be handed to a helper */
    memset(run->box + UB_CONTEXT, 0, type->context_size);
    ub_run_publish_packet(run);
    if (type->port != UB_ABSENT)
        memcpy(run->box + UB_CONTEXT + type->port, &port, sizeof(port));
}

static _Noreturn void abandon(struct ub_run *run, enum ub_fault_kind fault)
{
    run->fault = fault;
    run->next = NULL;
    run->tail_calls = 0;
    ub_longjmp(run->escape);
}

void ub_run_out_of_budget(void *run)
{
    abandon(run, UB_FAULT_BUDGET);
}

void ub_run_too_deep(void *run)
{
    abandon(run, UB_FAULT_DEPTH);
}

UB_ALIGNS_ITS_STACK void ub_run_resume(void)
{
    struct ub_run *run = *unibpf_port_thread_slot();
    abandon(run, run->fault);
}

uintptr_t unibpf_page_fault(uintptr_t address, bool write)
{
    struct ub_run *run = *unibpf_port_thread_slot();
    if (!run)
        return 0;
    bool isolated = run->isolation.entered;
    bool boxed = run->isolation.used || !ub_claims(run->extension, UB_WITHOUT_BOX);
    if (!isolated && !(boxed && ub_box_covers(run->box, address)))
        return 0;
    run->isolation.entered = false;
    run->fault = write ? UB_FAULT_WRITE : UB_FAULT_READ;
    run->fault_offset = (int64_t)(address - (uintptr_t)run->box);
    return (uintptr_t)(isolated ? ub_isolated_resume : ub_run_resume);
}

void ub_run_record_fault(struct ub_run *run)
{
    struct ub_extension *extension = run->extension;
    struct ub_text text = UB_TEXT(extension->history.fault);
    int64_t offset = run->fault_offset;
    if (run->fault == UB_FAULT_BUDGET)
        ub_print(&text, "it used up its budget of %lu instructions", run->full_budget);
    else if (run->fault == UB_FAULT_DEPTH)
        ub_print(&text, "its calls went more than %u frames deep", UB_MAX_FRAMES);
    else if (!ub_box_covers(run->box, (uintptr_t)run->box + offset))
        ub_print(&text, "the CPU stopped it from reaching outside its box");
    else
        ub_print(&text, "it tried to %s offset %s0x%lx of its box, which is not %s",
                 run->fault == UB_FAULT_WRITE ? "write" : "read", offset < 0 ? "-" : "",
                 offset < 0 ? -offset : offset,
                 run->fault == UB_FAULT_WRITE ? "writable" : "mapped");
    extension->history.fault_size = text.used;
    extension->history.faults++;
    ub_extension_drain(extension, false); /* frees the records that the run had reserved */
    ub_extension_emit(extension, UB_EVENT_FAULT, NULL,
                      (struct ub_span){(const uint8_t *)text.start, text.used},
                      (struct ub_span){0});
}

/* The trampoline. A tail call returns here, so it never deepens the stack. */
struct ub_outcome ub_run_follow_tail_calls(struct ub_run *run, uint32_t context,
                                           struct ub_outcome outcome)
{
    while (run->next) {
        const struct ub_program *program = run->next;
        run->next = NULL;
        outcome = program->entry(run->box, context, run->table, outcome.budget, program);
    }
    run->tail_calls = 0;
    return outcome;
}

/* On its own, because ub_setjmp keeps a function's variables out of registers. */
__attribute__((noinline)) static bool attempt(struct ub_run *run, void (*work)(void *),
                                              void *argument)
{
    if (ub_setjmp(run->escape))
        return false;
    work(argument);
    return true;
}

bool ub_run_guarded(struct ub_run *run, void (*work)(void *), void *argument)
{
    void **current = unibpf_port_thread_slot();
    void *outer = *current;
    *current = run;
    if (run->isolation.used)
        unibpf_port_isolating(true);
    bool finished = attempt(run, work, argument);
    if (run->isolation.used)
        unibpf_port_isolating(false);
    *current = outer;
    return finished;
}

static uint64_t value_of(const struct ub_run *run, struct ub_outcome outcome)
{
    return run->extension->type->returns_32_bits ? (uint32_t)outcome.value : outcome.value;
}

/* Each probe and hook takes this path, so it does ub_run_guarded's work itself, in one frame. */
bool ub_run_once(struct ub_run *run, uint64_t *value)
{
    void **current = unibpf_port_thread_slot();
    if (ub_setjmp(run->escape)) {
        *current = NULL;
        ub_run_record_fault(run);
        return false;
    }
    *current = run;
    *value = value_of(run, ub_run_on(run, UB_CONTEXT, run->full_budget));
    *current = NULL;
    return true;
}

struct batch {
    struct ub_run *run;
    uint64_t repeat;
    struct ub_result *result;
};

__attribute__((noinline)) static void run_batch(void *argument)
{
    const struct batch *batch = argument;
    struct ub_run *run = batch->run;
    int64_t budget = run->full_budget;
    int64_t full = budget + run->extension->programs[0].length;
    uint64_t left = batch->repeat;
    struct ub_outcome outcome = {0};

    uint64_t start = unibpf_port_monotonic_ns();
    for (int64_t work = UB_BATCH_WORK; work > 0 && left; left--, work -= full - outcome.budget)
        outcome = ub_run_on(run, UB_CONTEXT, budget);
    batch->result->ns += unibpf_port_monotonic_ns() - start;
    batch->result->runs += batch->repeat - left;
    batch->result->value = value_of(run, outcome);
}

bool ub_run_repeat(struct ub_run *run, uint64_t repeat, struct ub_result *result)
{
    *result = (struct ub_result){0};
    for (uint64_t yielded = 0; result->runs < repeat && result->ns < UB_REPLY_NS;) {
        if (!ub_run_guarded(run, run_batch, &(struct batch){run, repeat - result->runs, result})) {
            ub_run_record_fault(run);
            return false;
        }
        if (result->ns - yielded > UB_YIELD_NS) {
            if (run->extension->element)
                break; /* packets would overwrite the context */
            run->in_use = true;
            ub_yield();
            run->in_use = false;
            yielded = result->ns;
        }
    }
    return true;
}
