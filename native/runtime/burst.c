/* A lookup in a large map waits for memory two or three times. So native code has a scout, which
 * goes over the burst first and notes where the lookups will start. All of them are then fetched
 * side by side, a step at a time.
 *
 * That is wasted if the traffic keeps to a few entries, or the CPU is emulated. So now and then a
 * burst is timed with the scout, and one without. */
#include "burst.h"

#include "extension.h"

enum {
    WORTH_SCOUTING = 8, /* packets */
    /* Bursts between two trials. It costs more to go without a scout that pays. */
    TRIAL_WITH = 16,
    TRIAL_WITHOUT = 256,
    LINKS_FOLLOWED = 3,
    NODE_BYTES = 40, /* that a lookup is likely to need */
};

static uint64_t contexts_left(const struct ub_burst *burst)
{
    uint64_t span = (uint64_t)(burst->count - 1 - burst->done) * UB_SLOT_SIZE;
    return span << 32 | ub_context_of(burst->done);
}

static void fetch_noted(uint8_t *box)
{
    ub_box_u32 *noted = ub_word(box, UB_NOTED);
    uint32_t count = ub_min((ub_slots(box)->next_note - UB_NOTED) / 4, UB_MAX_NOTED);
    uint32_t links = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t offset = noted[i];
        __builtin_prefetch(ub_at(box, offset));
        noted[links] = offset & ~UB_NOTED_LINK;
        links += offset & UB_NOTED_LINK;
    }
    for (int step = 0; step < LINKS_FOLLOWED; step++) {
        count = links;
        links = 0;
        for (uint32_t i = 0; i < count; i++) {
            uint32_t next = *ub_word(box, noted[i]);
            noted[links] = next;
            links += next != 0;
        }
        for (uint32_t i = 0; i < links; i++) {
            __builtin_prefetch(ub_at(box, noted[i]));
            __builtin_prefetch(ub_at(box, noted[i] + NODE_BYTES - 1));
        }
    }
}

static void scout(void *argument)
{
    const struct ub_burst *burst = argument;
    struct ub_run *run = burst->run;
    const struct ub_program *program = &run->extension->programs[0];
    ub_slots(run->box)->next_note = UB_NOTED;
    run->scouting.pointless =
        !program->entry(run->box, contexts_left(burst) | UB_SCOUT, run->table, 0, program).value;
    fetch_noted(run->box);
}

/* Counts the runs before the one that native code says it has come to. */
static void catch_up(struct ub_burst *burst)
{
    uint32_t passed =
        (ub_slots(burst->run->box)->current - UB_CONTEXT) / UB_SLOT_SIZE - burst->done;
    passed = ub_clamp(passed, burst->count - burst->done);
    burst->done += passed;
    burst->run->extension->history.runs += passed;
}

static void run_in_native_code(void *argument)
{
    struct ub_burst *burst = argument;
    struct ub_run *run = burst->run;
    const struct ub_program *program = &run->extension->programs[0];
    int64_t budget = run->full_budget;
    for (int64_t work = UB_BATCH_WORK; work > 0 && burst->done < burst->count; burst->done++) {
        run->extension->history.runs++;
        ub_slots(run->box)->current = ub_context_of(burst->done);
        struct ub_outcome last =
            program->entry(run->box, contexts_left(burst), run->table, budget, program);
        work -= budget + program->length - last.budget;
        catch_up(burst);
    }
}

static void run_one_by_one(void *argument)
{
    struct ub_burst *burst = argument;
    struct ub_run *run = burst->run;
    struct ub_slots *slots = ub_slots(run->box);
    int64_t budget = run->full_budget;
    int64_t full = budget + run->extension->programs[0].length;
    int64_t work = UB_BATCH_WORK;
    for (uint32_t slot = burst->done; work > 0 && slot < burst->count; burst->done = ++slot) {
        struct ub_outcome outcome = ub_run_on(run, slots->current = ub_context_of(slot), budget);
        slots->each[slot].value = outcome.value;
        work -= full - outcome.budget;
    }
}

/* Turn 0 takes the way that does not seem to pay, and turn 1 is compared with it. A scout may fault
 * where no run does, since it stores nothing. That only ends it. */
static bool run_with_scout(struct ub_burst *burst)
{
    struct ub_scouting *scouting = &burst->run->scouting;
    uint32_t turn = scouting->turn++;
    if (turn >= (scouting->pays ? TRIAL_WITHOUT : TRIAL_WITH))
        scouting->turn = 0;
    uint64_t start = turn < 2 ? unibpf_port_monotonic_ns() : 0;
    if (scouting->pays != (turn == 0))
        ub_run_guarded(burst->run, scout, burst);
    bool finished = ub_run_guarded(burst->run, run_in_native_code, burst);
    if (turn < 2) {
        uint64_t ns = (unibpf_port_monotonic_ns() - start) * UB_BURST / burst->count;
        scouting->pays ^= turn == 1 && scouting->rival_ns < ns;
        scouting->rival_ns = ns;
    }
    return finished;
}

bool ub_burst_run(struct ub_burst *burst)
{
    struct ub_run *run = burst->run;
    bool native = run->extension->programs[0].takes_bursts;
    bool scouts =
        native && !run->scouting.pointless && !burst->done && burst->count >= WORTH_SCOUTING;
    if (scouts ? run_with_scout(burst)
               : ub_run_guarded(run, native ? run_in_native_code : run_one_by_one, burst))
        return true;
    if (native)
        catch_up(burst);
    ub_run_record_fault(run);
    return false;
}
