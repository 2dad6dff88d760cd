/* Exceptions, and the one interrupt, which only ends machine_idle. */
#include "cpu.h"
#include "memory.h"

#define IO_APIC ((volatile uint32_t *)0xfec00000)
#define SECOND_IO_APIC ((volatile uint32_t *)0xfec10000)

enum { APIC_END_OF_INTERRUPT = 0xb0 / 4, APIC_SPURIOUS = 0xf0 / 4, APIC_ENABLED = 0x100 };
enum { IO_APIC_SELECT = 0, IO_APIC_DATA = 4, IO_APIC_ROUTES = 0x10, IO_APIC_LINES = 24 };
enum { DOUBLE_FAULT = 8, PROTECTION_FAULT = 13, PAGE_FAULT = 14, WAKE = 47, VECTORS };
enum { CODE_SELECTOR = 8, TASK_SELECTOR = 16, WRITE_ACCESS = 2 };

/* In boot.S and exceptions.S. */
extern uint64_t gdt[], interrupt_gates[VECTORS][2];
extern uint32_t task_state[26];
extern char trap_without_error[], trap_with_error[], trap_page_fault[];

__attribute__((interrupt)) static void on_wake(void *frame)
{
    APIC[APIC_END_OF_INTERRUPT] = 0;
}

void on_trap(bool is_page_fault, uintptr_t error, uintptr_t code)
{
    /* Other exceptions name no address, and no box covers 0: only isolated code is blamed. */
    uintptr_t address = 0;
    if (is_page_fault)
        __asm__ volatile("mov %%cr2, %0" : "=r"(address));
    uintptr_t resume = unibpf_page_fault(address, is_page_fault && error & WRITE_ACCESS);
    if (resume)
        ((void (*)(void))resume)();
    if (is_page_fault)
        panic("page fault at address 0x%lx, in the code at 0x%lx", address, code);
    panic("CPU exception 0x%lx in the code at 0x%lx", error, code);
}

static uintptr_t handler_of(int vector)
{
    /* The exceptions that push an error code. */
    bool has_error = vector == DOUBLE_FAULT || (vector >= 10 && vector <= PROTECTION_FAULT) ||
                     vector == 17 || vector == 21;
    if (vector == PAGE_FAULT)
        return (uintptr_t)trap_page_fault;
    if (vector == WAKE)
        return (uintptr_t)on_wake;
    return (uintptr_t)(has_error ? trap_with_error : trap_without_error);
}

void traps_init(void)
{
    enum { FIRST_STACK = 9 };
    task_state[FIRST_STACK] = (uintptr_t)trap_landing + UNIBPF_PAGE;
    gdt[TASK_SELECTOR / 8] =
        (sizeof(task_state) - 1) | (uintptr_t)task_state << 16 | (uint64_t)0x89 << 40;
    for (int vector = 0; vector < VECTORS; vector++) {
        uint64_t handler = handler_of(vector);
        uint64_t stack = vector != WAKE; /* the interrupted code's will do for that one */
        interrupt_gates[vector][0] = (handler & 0xffff) | CODE_SELECTOR << 16 |
                                     (0x8e00 | stack) << 32 | (handler >> 16) << 48;
    }
    struct __attribute__((packed)) {
        uint16_t limit;
        void *start;
    } table = {sizeof(interrupt_gates) - 1, interrupt_gates};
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

/* For as long as one waits, QEMU emulates a fifth slower. */
void machine_drop_interrupt(void)
{
    __asm__ volatile("sti; nop; cli" : : : "memory");
}

void machine_idle(uint64_t ns)
{
    APIC[APIC_TIMER_START] = ns == FOR_EVER ? 0 : ub_min(ns, UINT32_MAX);
    /* An interrupt that is already pending comes after the hlt has begun, and so ends it. */
    __asm__ volatile("sti; hlt; cli" : : : "memory");
}
