/* Time: the generic timer, and the date from the real-time clock. */
#include "cpu.h"
#include "memory.h"

enum { SECOND_NS = 1000 * 1000 * 1000 };

static uint64_t first_tick;
static uint64_t ns_per_tick; /* in units of 2^-32 */

void clock_init(void)
{
    first_tick = READ_REGISTER(cntvct_el0);
    ns_per_tick = ((uint64_t)SECOND_NS << 32) / READ_REGISTER(cntfrq_el0);
}

uint64_t unibpf_port_monotonic_ns(void)
{
    return (unsigned __int128)(READ_REGISTER(cntvct_el0) - first_tick) * ns_per_tick >> 32;
}

void clock_set_alarm(uint64_t ns)
{
    if (ns != FOR_EVER)
        WRITE_REGISTER(cntv_cval_el0, READ_REGISTER(cntvct_el0) + 1 +
                                          (ub_min(ns, UINT32_MAX) << 32) / ns_per_tick);
    WRITE_REGISTER(cntv_ctl_el0, ns != FOR_EVER);
}

uint64_t unibpf_port_unix_seconds(void)
{
    return *REAL_TIME_CLOCK;
}
