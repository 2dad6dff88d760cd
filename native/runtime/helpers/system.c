/* Clocks, random numbers and the processor's number. */
#include "extension.h"
#include "runtime.h"

#include <unibpf/helper_ids.h>

/* A guest is never suspended, so all of Linux's clocks since boot are this one. */
UB_HELPER(clock_ns, _1, _2, _3, _4, _5)
{
    ub_charge(run, 16);
    return ub_program_clock(run->extension->runtime);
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
    {UNIBPF_FUNC_time_get_ns, "bpf_time_get_ns", .function = clock_ns},
    {0},
};
