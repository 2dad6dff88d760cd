/* Exceptions, and the one interrupt, which only ends machine_idle. */
#include "cpu.h"
#include "memory.h"

#define IO_APIC ((volatile uint32_t *)0xfec00000)
#define SECOND_IO_APIC ((volatile uint32_t *)0xfec10000)

enum { APIC_END_OF_INTERRUPT = 0xb0 / 4, APIC_SPURIOUS = 0xf0 / 4, APIC_ENABLED = 0x100 };
enum { IO_APIC_SELECT = 0, IO_APIC_DATA = 4, IO_APIC_ROUTES = 0x10, IO_APIC_LINES = 24 };
enum { DOUBLE_FAULT = 8, PROTECTION_FAULT = 13, PAGE_FAULT = 14, WAKE = 47, VECTORS };
enum { CODE_SELECTOR = 8, TASK_SELECTOR = 16, WRITE_ACCESS = 2 };

struct frame {
    uintptr_t ip, cs, flags, sp, ss;
};

extern uint64_t gdt[];

__attribute__((interrupt)) static void on_wake(struct frame *frame)
{
    APIC[APIC_END_OF_INTERRUPT] = 0;
}

/* A handler that calls C must say that it saves every register, and these never return to the
 * code that they interrupted. */
#pragma clang diagnostic ignored "-Wexcessive-regsave"

__attribute__((interrupt)) static void on_page_fault(struct frame *frame, uintptr_t error)
{
    uintptr_t address = 0;
    __asm__ volatile("mov %%cr2, %0" : "=r"(address));
    uintptr_t resume = unibpf_page_fault(address, error & WRITE_ACCESS);
    if (!resume)
        panic("page fault at address 0x%lx, in the code at 0x%lx", address, frame->ip);
    *(volatile uintptr_t *)&frame->ip = resume;
}

__attribute__((interrupt)) static void on_fault(struct frame *frame, uintptr_t error)
{
    panic("protection fault 0x%lx in the code at 0x%lx", error, frame->ip);
}

__attribute__((interrupt)) static void on_exception(struct frame *frame)
{
    panic("CPU exception in the code at 0x%lx", frame->ip);
}

static uintptr_t handler_of(int vector)
{
    /* The exceptions that push an error code. */
    bool has_error = vector == DOUBLE_FAULT || (vector >= 10 && vector <= PROTECTION_FAULT) ||
                     vector == 17 || vector == 21;
    if (vector == PAGE_FAULT)
        return (uintptr_t)on_page_fault;
    if (vector == WAKE)
        return (uintptr_t)on_wake;
    return has_error ? (uintptr_t)on_fault : (uintptr_t)on_exception;
}

void traps_init(void)
{
    /* Traps get their own stack, so that an overflow of the main one can be reported. */
    static _Alignas(16) char stack[16 << 10];
    static uint32_t task_state[26];
    static uint64_t gates[VECTORS][2];

    task_state[9] = (uintptr_t)stack + sizeof(stack);
    gdt[TASK_SELECTOR / 8] =
        (sizeof(task_state) - 1) | (uintptr_t)task_state << 16 | (uint64_t)0x89 << 40;
    for (int vector = 0; vector < VECTORS; vector++) {
        uint64_t handler = handler_of(vector);
        gates[vector][0] = (handler & 0xffff) | CODE_SELECTOR << 16 | (uint64_t)0x8e01 << 32 |
                           (handler >> 16) << 48;
    }
    struct __attribute__((packed)) {
        uint16_t limit;
        void *start;
    } table = {sizeof(gates) - 1, gates};
    __asm__ volatile("ltr %w0; lidt %1" : : "r"(TASK_SELECTOR), "m"(table) : "memory");
    APIC[APIC_SPURIOUS] = APIC_ENABLED | WAKE;
    APIC[APIC_TIMER_VECTOR] = WAKE;
}

void machine_wake_on(unsigned line)
{
    volatile uint32_t *controller = line < IO_APIC_LINES ? IO_APIC : SECOND_IO_APIC;
    /* On an edge, so that it fires once and the driver can acknowledge it at leisure. */
    controller[IO_APIC_SELECT] = IO_APIC_ROUTES + 2 * (line % IO_APIC_LINES);
    controller[IO_APIC_DATA] = WAKE;
}

void machine_idle(uint64_t ns)
{
    APIC[APIC_TIMER_START] = ns == FOR_EVER ? 0 : ub_min(ns, UINT32_MAX);
    /* An interrupt that is already pending comes after the hlt has begun, and so ends it. */
    __asm__ volatile("sti; hlt; cli" : : : "memory");
}
