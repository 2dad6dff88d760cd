/* Time and chance.
 *
 * A probe cannot read Unikraft's monotonic clock, which each read updates without a lock, in code
 * that may use vector registers. That clock is a multiple of the TSC, so this one copies its rate.
 */
#include "port.h"
#include "start.h"

#include <uk/arch/lcpu.h>
#include <uk/assert.h>
#include <uk/plat/time.h>

enum { CALIBRATION_NS = 2 * 1000 * 1000, HAS_RDRAND = 1 << 30 };

static struct sample {
    uint64_t tick;
    uint64_t ns;
} first;
static uint64_t ns_per_tick; /* in units of 2^-32 */

/* The host may stop the CPU between two reads, so keep the closest pair of several. */
static struct sample sample(void)
{
    struct sample best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        uint64_t before = __builtin_ia32_rdtsc();
        uint64_t ns = ukplat_monotonic_clock();
        uint64_t width = __builtin_ia32_rdtsc() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct sample){before + width / 2, ns};
        }
    }
    return best;
}

void clock_start(void)
{
    first = sample();
    struct sample last = first;
    while (last.ns - first.ns < CALIBRATION_NS)
        last = sample();
    /* Halved until the shift cannot overflow, in case the host stopped the CPU for seconds. */
    uint64_t ns = last.ns - first.ns;
    uint64_t ticks = last.tick - first.tick;
    for (; ns > UINT32_MAX; ns /= 2)
        ticks /= 2;
    ns_per_tick = (ns << 32) / ticks;
}

uint64_t unibpf_port_monotonic_ns(void)
{
    return first.ns +
           ((unsigned __int128)(__builtin_ia32_rdtsc() - first.tick) * ns_per_tick >> 32);
}

uint64_t unibpf_port_unix_seconds(void)
{
    return ukarch_time_nsec_to_sec(ukplat_wall_clock());
}

/* Asked once, because under KVM each CPUID leaves the VM. */
void random_start(void)
{
    uint32_t registers[4];
    ukarch_x86_cpuid(1, 0, &registers[0], &registers[1], &registers[2], &registers[3]);
    if (!(registers[2] & HAS_RDRAND))
        UK_CRASH("panic: the CPU has no RDRAND instruction\n");
}

uint64_t unibpf_port_random(void)
{
    uint64_t bits = 0;
    __asm__ volatile("1: rdrand %0; jnc 1b" : "=r"(bits) : : "cc");
    return bits;
}
