/* Time: the TSC, measured against the APIC's timer, and the date from the real-time clock. */
#include "cpu.h"

enum { TIMER_NOW = 0x390 / 4, TIMER_DIVIDER = 0x3e0 / 4, UNDIVIDED = 11 };
enum { CALIBRATION_NS = 1000 * 1000 };

static uint64_t first_tick;
static uint64_t ns_per_tick; /* in units of 2^-32 */

struct sample {
    uint64_t tick;
    uint32_t ns_left;
};

/* The host may stop the CPU between two reads, so keep the closest pair of several. */
static struct sample sample(void)
{
    struct sample best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        uint64_t before = __builtin_ia32_rdtsc();
        uint32_t ns_left = APIC[TIMER_NOW];
        uint64_t width = __builtin_ia32_rdtsc() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct sample){before + width / 2, ns_left};
        }
    }
    return best;
}

void clock_init(void)
{
    APIC[TIMER_DIVIDER] = UNDIVIDED;
    APIC[APIC_TIMER_START] = UINT32_MAX;
    struct sample start = sample();
    struct sample end = start;
    while (start.ns_left - end.ns_left < CALIBRATION_NS)
        end = sample();
    APIC[APIC_TIMER_START] = 0;
    first_tick = start.tick;
    ns_per_tick = ((uint64_t)(start.ns_left - end.ns_left) << 32) / (end.tick - start.tick);
}

uint64_t unibpf_port_monotonic_ns(void)
{
    return (unsigned __int128)(__builtin_ia32_rdtsc() - first_tick) * ns_per_tick >> 32;
}

static uint64_t read_decimal(uint8_t index)
{
    out8(0x70, index);
    uint8_t value = in8(0x71);
    return (uint64_t)(value >> 4) * 10 + (value & 15);
}

static uint64_t read_date(void)
{
    enum { SECOND = 0, MINUTE = 2, HOUR = 4, DAY = 7, MONTH = 8, YEAR = 9, CENTURY = 0x32 };
    enum { DAYS_TO_1970 = 719468 };
    /* In years that start in March, the leap day comes last. */
    uint64_t month = (read_decimal(MONTH) + 9) % 12;
    uint64_t year = read_decimal(CENTURY) * 100 + read_decimal(YEAR) - (month >= 10);
    uint64_t days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 +
                    read_decimal(DAY) - 1 - DAYS_TO_1970;
    return ((days * 24 + read_decimal(HOUR)) * 60 + read_decimal(MINUTE)) * 60 +
           read_decimal(SECOND);
}

uint64_t unibpf_port_unix_seconds(void)
{
    /* The clock can tick between two of its registers. */
    uint64_t date = read_date();
    for (uint64_t again = read_date(); again != date; again = read_date())
        date = again;
    return date;
}
