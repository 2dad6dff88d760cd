#include "machine.h"
#include "memory.h"

#ifdef __aarch64__

enum { NOP = (int)0xd503201f, BTI_C = (int)0xd503245f, REACH = 128 << 20 };

/* A compiler that knows a callee may keep values in any register across the call, except in x16 and
 * x17, which are the linker's. A site moves the return address into x17.
 *
 * The return slot is the word below the function's stack pointer, at its entry and at its return.
 * So `at`, where the registers start, differs by a word between the trampolines. */
__asm__(".pushsection .text\n"
        ".macro ub_registers move, at\n"
        "    \\move x0, x1, [sp, \\at]\n"
        "    \\move x2, x3, [sp, \\at + 16]\n"
        "    \\move x4, x5, [sp, \\at + 32]\n"
        "    \\move x6, x7, [sp, \\at + 48]\n"
        "    \\move x8, x9, [sp, \\at + 64]\n"
        "    \\move x10, x11, [sp, \\at + 80]\n"
        "    \\move x12, x13, [sp, \\at + 96]\n"
        "    \\move x14, x15, [sp, \\at + 112]\n"
        "    \\move x18, x0, [sp, \\at + 128]\n"
        ".endm\n"
        ".globl ub_entry_trampoline, ub_return_trampoline\n"
        ".hidden ub_entry_trampoline, ub_return_trampoline\n"
        ".balign 32\n"
        "ub_entry_trampoline:\n"
        "    sub sp, sp, 160\n"
        "    ub_registers stp, 0\n"
        "    stp x30, x17, [sp, 144]\n"
        "    mov x0, sp\n"
        "    bl ub_on_entry\n"
        "    ub_registers ldp, 0\n"
        "    ldp x16, x30, [sp, 144]\n"
        "    add sp, sp, 160\n"
        "    ret x16\n"
        "ub_return_trampoline:\n"
        "    sub sp, sp, 160\n"
        "    ub_registers stp, 8\n"
        "    add x0, sp, 8\n"
        "    bl ub_on_return\n"
        "    ub_registers ldp, 8\n"
        "    ldr x30, [sp, 152]\n"
        "    add sp, sp, 160\n"
        "    ret\n"
        ".popsection\n");

_Static_assert(sizeof(struct ub_registers) == 160, "the trampolines know this layout");

static int64_t distance_to_trampoline(uintptr_t site)
{
    return (int64_t)((uintptr_t)ub_entry_trampoline - (site + 4));
}

bool ub_site_is_free(uintptr_t site, uint8_t bytes[UB_SITE_SIZE])
{
    int64_t distance = distance_to_trampoline(site);
    if (distance < -REACH || distance >= REACH || !unibpf_port_read(bytes, site, 1))
        return false;
    memcpy(bytes, (const void *)site, UB_SITE_SIZE);
    return memcmp(bytes, (const int32_t[]){NOP, NOP}, UB_SITE_SIZE) == 0;
}

/* With -mbranch-protection, a function starts with bti c, and its site follows. */
uintptr_t ub_site_function(uintptr_t site)
{
    int32_t before = 0;
    return unibpf_port_read(&before, site - 4, 4) && before == BTI_C ? site - 4 : site;
}

void ub_site_arm(uintptr_t site)
{
    uint32_t words = (uint32_t)(distance_to_trampoline(site) / 4) & 0x03ffffff;
    uint32_t call[] = {0xaa1e03f1 /* mov x17, x30 */, 0x94000000 | words /* bl */};
    unibpf_port_patch((void *)site, call, sizeof(call));
}

static struct {
    _Alignas(16) uint8_t registers[32][16];
    uint64_t status;
} vectors;

#define EACH_VECTOR(move)                                                                          \
    ".arch_extension fp\n"                                                                         \
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, "   \
    "23, 24, 25, 26, 27, 28, 29, 30, 31\n" move " q\\n, [%1, 16 * \\n]\n"                          \
    ".endr\n"

void ub_vectors_save(void)
{
    __asm__ volatile(EACH_VECTOR("str") "mrs %0, fpsr"
                     : "=r"(vectors.status)
                     : "r"(vectors.registers)
                     : "memory");
}

void ub_vectors_restore(void)
{
    __asm__ volatile(EACH_VECTOR("ldr") "msr fpsr, %0"
                     :
                     : "r"(vectors.status), "r"(vectors.registers)
                     : "memory");
}

#endif
