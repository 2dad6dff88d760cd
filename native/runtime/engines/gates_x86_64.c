#include "gates.h"

#include "box.h"

#ifdef __x86_64__

static void write_address(struct ub_text *gate, const char *load, const void *address)
{
    ub_write(gate, load, 2);
    ub_write(gate, (const void *)&address, sizeof(address));
}

void ub_write_helper_gate(struct ub_text gate, struct ub_run *run, const void *function)
{
    write_address(&gate, "\x48\xb8", run);      /* mov rax, run */
    ub_write(&gate, "\x4c\x89\x08", 3);         /* mov [rax], r9 */
    ub_write(&gate, "\x49\x89\xc1\x50", 4);     /* mov r9, rax; push rax */
    write_address(&gate, "\x48\xb8", function); /* mov rax, function */
    ub_write(&gate, "\xff\xd0\x5a", 3);         /* call rax; pop rdx */
    ub_write(&gate, "\x48\x8b\x12\xc3", 4);     /* mov rdx, [rdx]; ret */
}

void ub_write_stop_gate(struct ub_text gate, struct ub_run *run, const void *function)
{
    write_address(&gate, "\x48\xbf", run);      /* mov rdi, run */
    write_address(&gate, "\x48\xb8", function); /* mov rax, function */
    ub_write(&gate, "\xff\xe0", 2);             /* jmp rax */
}

/* ---- With protection keys ---- */

#define SET_RIGHTS "xor %%ecx, %%ecx; xor %%edx, %%edx; wrpkru;"
#define TAKE_ALL_RIGHTS "xor %%eax, %%eax;" SET_RIGHTS
#define OF_RUN(field) [field] "i"(offsetof(struct ub_run, isolation.field))
#define FIELDS OF_RUN(entered), OF_RUN(rights), OF_RUN(outer_stack)

__attribute__((naked)) struct ub_outcome ub_isolated_enter(uint8_t *box, uint64_t context,
                                                           uint64_t table, int64_t budget,
                                                           const struct ub_program *program)
{
    __asm__("push %%rbx; mov %c[run](%%r8), %%rbx; mov %c[code](%%r8), %%r11;"
            "mov %%rsp, %c[outer_stack](%%rbx); lea -%c[end](%%rdi), %%rsp;"
            "movb $1, %c[entered](%%rbx); mov %c[rights](%%rbx), %%eax;"
            "mov %%rdx, %%r8; mov %%rcx, %%r9;" SET_RIGHTS "mov %%r8, %%rdx; mov %%r9, %%rcx;"
            "call *%%r11;"
            "mov %%rax, %%r8; mov %%rdx, %%r9;" TAKE_ALL_RIGHTS "mov %%r8, %%rax; mov %%r9, %%rdx;"
            "movb $0, %c[entered](%%rbx); mov %c[outer_stack](%%rbx), %%rsp; pop %%rbx; ret"
            :
            : FIELDS, [run] "i"(offsetof(struct ub_program, run)),
              [code] "i"(offsetof(struct ub_program, isolated)), [end] "i"(UB_ISOLATED_STACK_END));
}

/* Calls the function in r11 for the run in r10, on the runtime's stack and with its rights. */
__attribute__((naked)) static void leave_isolation(void)
{
    __asm__("push %%rdx; push %%rcx;" TAKE_ALL_RIGHTS "pop %%rcx; pop %%rdx;"
            "movb $0, %c[entered](%%r10); mov %%r9, (%%r10); mov %%r10, %%r9;"
            "mov %%rsp, %%rax; mov %c[outer_stack](%%r10), %%rsp; push %%rax; push %%r10;"
            "call *%%r11;"
            "pop %%r10; pop %%rsp; mov %%rax, %%r8; mov (%%r10), %%r9;"
            "movb $1, %c[entered](%%r10); mov %c[rights](%%r10), %%eax;" SET_RIGHTS
            "mov %%r8, %%rax; mov %%r9, %%rdx; ret"
            :
            : FIELDS);
}

__attribute__((naked)) void ub_isolated_resume(void)
{
    __asm__(TAKE_ALL_RIGHTS "jmp ub_run_resume" : :);
}

void ub_write_isolated_gate(struct ub_text gate, uint32_t number, struct ub_run *run,
                            const void *function)
{
    if (number < UB_GATE_FIRST_HELPER)
        write_address(&gate, "\x48\xbf", run);         /* mov rdi, run */
    write_address(&gate, "\x49\xba", run);             /* mov r10, run */
    write_address(&gate, "\x49\xbb", function);        /* mov r11, function */
    write_address(&gate, "\x48\xb8", leave_isolation); /* mov rax, leave_isolation */
    ub_write(&gate, "\xff\xe0", 2);                    /* jmp rax */
}

#endif
