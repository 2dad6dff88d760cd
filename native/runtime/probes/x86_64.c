#include "machine.h"
#include "memory.h"

#ifdef __x86_64__

#include <cpuid.h>

/* A compiler that knows a callee may keep values in any register across the call, and need not
 * align the stack. So both trampolines save everything, and align it themselves. */
__asm__(".pushsection .text\n"
        ".macro ub_trampoline handler\n"
        "    .irp register, rax, r11, r10, r9, r8, rcx, rdx, rsi, rdi, rbx\n"
        "    push %\\register\n"
        "    .endr\n"
        "    mov %rsp, %rbx\n"
        "    lea 8(%rsp), %rdi\n"
        "    and $-16, %rsp\n"
        "    call \\handler\n"
        "    mov %rbx, %rsp\n"
        "    .irp register, rbx, rdi, rsi, rdx, rcx, r8, r9, r10, r11, rax\n"
        "    pop %\\register\n"
        "    .endr\n"
        "    ret\n"
        ".endm\n"
        ".globl ub_entry_trampoline, ub_return_trampoline\n"
        ".hidden ub_entry_trampoline, ub_return_trampoline\n"
        ".balign 32\n"
        "ub_entry_trampoline:\n"
        "    ub_trampoline ub_on_entry\n"
        "ub_return_trampoline:\n"
        "    push $0\n"
        "    ub_trampoline ub_on_return\n"
        ".popsection\n");

static int64_t distance_to_trampoline(uintptr_t site)
{
    return (int64_t)((uintptr_t)ub_entry_trampoline - (site + UB_SITE_SIZE));
}

/* gcc leaves five no-ops of one byte, and clang one of five. */
bool ub_site_is_free(uintptr_t site, uint8_t bytes[UB_SITE_SIZE])
{
    int64_t distance = distance_to_trampoline(site);
    if (distance != (int32_t)distance || !unibpf_port_read(bytes, site, 1))
        return false;
    memcpy(bytes, (const void *)site, UB_SITE_SIZE);
    return memcmp(bytes, "\x90\x90\x90\x90\x90", 5) == 0 ||
           memcmp(bytes, "\x0f\x1f\x44\x00", 4) == 0;
}

/* With -fcf-protection, a function starts with endbr64, and its site follows. */
uintptr_t ub_site_function(uintptr_t site)
{
    uint32_t before = 0;
    bool readable = site % UNIBPF_PAGE >= 4 && unibpf_port_read(&before, site - 4, 4);
    return readable && before == 0xfa1e0ff3 ? site - 4 : site;
}

void ub_site_arm(uintptr_t site)
{
    uint8_t call[UB_SITE_SIZE] = {0xe8};
    int32_t distance = (int32_t)distance_to_trampoline(site);
    memcpy(call + 1, &distance, sizeof(distance));
    unibpf_port_patch((void *)site, call, sizeof(call));
}

/* x87, SSE, AVX and AVX-512. */
enum { VECTOR_STATE = 0xe7 };
static _Alignas(64) uint8_t vectors[4096];

static bool has_xsave(void)
{
    static unsigned features; /* kept, because cpuid is slow in a VM */
    unsigned unused[3];
    if (!features)
        __cpuid(1, unused[0], unused[1], features, unused[2]);
    return features & bit_OSXSAVE;
}

void ub_vectors_save(void)
{
    if (has_xsave())
        __asm__ volatile("xsave64 %0" : "+m"(vectors) : "a"(VECTOR_STATE), "d"(0));
    else
        __asm__ volatile("fxsave64 %0" : "=m"(vectors));
}

void ub_vectors_restore(void)
{
    if (has_xsave())
        __asm__ volatile("xrstor64 %0" : : "m"(vectors), "a"(VECTOR_STATE), "d"(0));
    else
        __asm__ volatile("fxrstor64 %0" : : "m"(vectors));
}

#endif
