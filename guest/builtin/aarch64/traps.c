/* Exceptions, and interrupts. Those stay masked: one that is pending only ends machine_idle. */
#include "cpu.h"

/* Registers of the interrupt controller, as indexes of 32-bit words. */
enum { CONTROL = 0, GROUPS = 0x80 / 4, ENABLE = 0x100 / 4, TRIGGERS = 0xc00 / 4 };
enum { GIC_2_PRIORITY_MASK = 1, GIC_2_ACKNOWLEDGE = 3, GIC_2_END = 4, GIC_2_TARGETS = 0x800 / 4 };
enum { GIC_3_WAKER = 0x14 / 4, GIC_3_OWN_LINES = 0x10000 / 4 };
enum { TIMER_LINE = 27, NO_LINE = 1020, ANY_PRIORITY = 0xff };

/* KVM offers only the version that the host has: 2, or 3 and later. */
static bool has_gic_3;

/* Returns the address at which to resume. */
uintptr_t on_trap(void)
{
    enum { DATA_ABORT = 0x25 };
    uint64_t syndrome = READ_REGISTER(esr_el1);
    uintptr_t code = READ_REGISTER(elr_el1);
    uintptr_t address = READ_REGISTER(far_el1);
    if (class_of(syndrome) != DATA_ABORT)
        panic("CPU exception 0x%lx in the code at 0x%lx", syndrome, code);
    uintptr_t resume = unibpf_page_fault(address, syndrome & WRITE_ACCESS);
    if (!resume)
        panic("page fault at address 0x%lx, in the code at 0x%lx", address, code);
    return resume;
}

static void enable(volatile uint32_t *controller, unsigned line)
{
    if (has_gic_3)
        controller[GROUPS + line / 32] = UINT32_MAX;
    else
        controller[GIC_2_TARGETS + line / 4] = 0x01010101;
    controller[ENABLE + line / 32] = 1U << line % 32;
}

void interrupts_init(void)
{
    enum { GROUP_0 = 1, GROUP_1 = 2, BY_AFFINITY = 16, STILL_ASLEEP = 4 };
    has_gic_3 = READ_REGISTER(id_aa64pfr0_el1) >> 24 & 15;
    if (has_gic_3) {
        GIC[CONTROL] = BY_AFFINITY | GROUP_1;
        GIC_3_CPU[GIC_3_WAKER] = 0;
        while (GIC_3_CPU[GIC_3_WAKER] & STILL_ASLEEP) {
        }
        WRITE_REGISTER(icc_sre_el1, 1);
        WRITE_REGISTER(icc_pmr_el1, ANY_PRIORITY);
        WRITE_REGISTER(icc_igrpen1_el1, 1);
    } else {
        GIC[CONTROL] = GROUP_0;
        GIC_2_CPU[GIC_2_PRIORITY_MASK] = ANY_PRIORITY;
        GIC_2_CPU[CONTROL] = GROUP_0;
    }
    enable(has_gic_3 ? GIC_3_CPU + GIC_3_OWN_LINES : GIC, TIMER_LINE);
}

void machine_wake_on(unsigned line)
{
    /* On an edge, so that it fires once and the driver can acknowledge it at leisure. */
    GIC[TRIGGERS + line / 16] |= 2U << line % 16 * 2;
    enable(GIC, line);
}

/* One that waits costs next to nothing here. */
void machine_drop_interrupt(void)
{
}

void machine_idle(uint64_t ns)
{
    clock_set_alarm(ns);
    __asm__ volatile("dsb sy; wfi" : : : "memory");
    clock_set_alarm(FOR_EVER);
    uint32_t line = has_gic_3 ? READ_REGISTER(icc_iar1_el1) : GIC_2_CPU[GIC_2_ACKNOWLEDGE];
    if (line < NO_LINE && has_gic_3)
        WRITE_REGISTER(icc_eoir1_el1, line);
    else if (line < NO_LINE)
        GIC_2_CPU[GIC_2_END] = line;
}
