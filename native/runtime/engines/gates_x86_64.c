#include "gates.h"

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

#endif
