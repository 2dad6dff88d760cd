/* Clocks, random numbers and the processor's number. */
#include "extension.h"
#include "net/element.h"
#include "runtime.h"

#include <unibpf/helper_ids.h>

/* A guest is never suspended, so all of Linux's clocks since boot are this one. */
UB_HELPER(clock_ns, _1, _2, _3, _4, _5)
{
    ub_charge(run, 16);
    return ub_program_clock(run->extension->runtime);
}

/* Unlike those, the date means the same in every guest, so it suits a time that moves to another.
 * The machine's calendar is slow to read and has whole seconds, so it only corrects the drift. */
UB_HELPER(date_ns, _1, _2, _3, _4, _5)
{
    struct unibpf *runtime = run->extension->runtime;
    uint64_t now = ub_program_clock(runtime);
    ub_charge(run, 16);
    if (now >= runtime->epoch_due && !runtime->settings.manual_clock) {
        uint64_t least = unibpf_port_unix_seconds() * UB_SECOND - now;
        runtime->epoch_ns =
            runtime->epoch_ns < least ? least : ub_min(runtime->epoch_ns, least + UB_SECOND);
        runtime->epoch_due = now + 60 * UB_SECOND;
    }
    return runtime->epoch_ns + now;
}

/* SplitMix64. Like Linux's helper, it is not for secrets. */
UB_HELPER(random_u32, _1, _2, _3, _4, _5)
{
    uint64_t bits = run->extension->runtime->random_state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits ^ bits >> 31) >> 32;
}

UB_HELPER(processor_id, _1, _2, _3, _4, _5)
{
    return 0;
}

const struct ub_helper ub_system_helpers[] = {
    {5, "bpf_ktime_get_ns", .function = clock_ns},
    {7, "bpf_get_prandom_u32", .function = random_u32},
    {8, "bpf_get_smp_processor_id", .function = processor_id},
    {125, "bpf_ktime_get_boot_ns", .function = clock_ns},
    {160, "bpf_ktime_get_coarse_ns", .function = clock_ns},
    {208, "bpf_ktime_get_tai_ns", .function = date_ns},
    {UNIBPF_FUNC_time_get_ns, "bpf_time_get_ns", .function = clock_ns},
    {0},
};
