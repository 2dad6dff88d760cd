/* An application that does what is hardest for a probe, and checks that it never notices one.
 * It also has a program type, helpers and hooks of its own. Its carrier calls these two: */
#include "exercise.h"

#include "escape.h"
#include "unibpf.h"

#define TRACED __attribute__((noinline, used))

static uint64_t rounds, failures, last_answer;
const char exercise_motto[] = "no rebuild, no restart";

static void check(bool holds)
{
    failures += !holds;
}

/* Keeps the optimiser from working out what a call will return. */
static long opaque(long value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

TRACED long six(long a, long b, long c, long d, long e, long f)
{
    return opaque(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f);
}

TRACED long descend(long depth)
{
    return depth ? opaque(descend(depth - 1)) + 1 : 0;
}

TRACED long tail_callee(long value)
{
    return opaque(value + 1);
}

TRACED long tail_caller(long value)
{
    return tail_callee(2 * value);
}

static inline __attribute__((always_inline)) long always_inlined(long value)
{
    return opaque(value);
}

/* One call of it is inlined, and one is not. */
__attribute__((always_inline)) static inline long half_inlined(long value)
{
    return opaque(value);
}

static long (*volatile not_inlined)(long) = half_inlined;

/* Named as GCC names the copies that it makes. */
TRACED long copy_of_six(long a) __asm__("six.constprop.0");
long copy_of_six(long a)
{
    return opaque(a);
}

/* ---- Arguments with types ---- */

enum colour { RED, GREEN = -5 };

struct command {
    const char *name;
    char tag[4];
    unsigned wide : 9;
    int narrow : 3;
    enum colour colour;
};

struct client {
    long id;
    struct command *command;
    struct command *all[2];
    union {
        short small;
        struct command copy;
    };
    void *untyped;
    struct {
        unsigned short length;
        const char *data;
    } uri, query;
    long (*handler)(long);
};

static struct command commands[] = {{"get", "abcd", 300, -2, RED}, {"slow", "x", 1, 1, GREEN}};

TRACED int serve(struct client *c, const char *line, signed char which)
{
    c->command = c->all[which < 0];
    for (long spin = which < 0 ? 2000000 : 0; spin; spin = opaque(spin - 1)) {
    }
    return -(int)opaque(line[0]);
}

struct large {
    long words[9];
};

/* Each architecture has its own way to pass and return one. */
TRACED struct large around_large(long before, struct large given, long after)
{
    return (struct large){{opaque(before + given.words[8] + after)}};
}

/* ---- longjmp, and a switch of threads ---- */

static void *escape[UB_ESCAPE_WORDS];

TRACED static void leap(void)
{
    ub_longjmp(escape);
}

TRACED long abandoned(long depth)
{
    if (!depth)
        leap();
    return depth < 0 ? 0 : opaque(abandoned(depth - 1));
}

__attribute__((noinline)) static void jump_out(long depth)
{
    if (!ub_setjmp(escape))
        check(abandoned(depth) && false);
}

void switch_stacks(void **save, void *load);
#ifdef __x86_64__
enum { SAVED_WORDS = 8, SAVED_RETURN = 6 };
__asm__(".text\n"
        "switch_stacks:\n"
        "    .irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .endr\n"
        "    mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "    .irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr\n"
        "    ret\n");
#else
enum { SAVED_WORDS = 12, SAVED_RETURN = 11 };
__asm__(".text\n"
        ".macro kept move\n"
        "    .irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30\n"
        "    \\move x\\n, [sp, 8 * (\\n - 19)]; .endr\n"
        ".endm\n"
        "switch_stacks:\n"
        "    sub sp, sp, 96; kept str\n"
        "    mov x2, sp; str x2, [x0]; mov sp, x1\n"
        "    kept ldr; add sp, sp, 96\n"
        "    ret\n");
#endif

static void *stacks[2];

/* One of the two threads is always in the middle of this. */
TRACED long take_turns(long thread, long value)
{
    switch_stacks(&stacks[thread], stacks[!thread]);
    return value + thread;
}

static void other_thread(void)
{
    for (long value = 0;; value++)
        check(take_turns(1, value) == value + 1);
}

/* ---- Registers ---- */

TRACED void nothing(void)
{
    __asm__ volatile("");
}

/* Fills each register that a call may change, and sees whether `nothing` has. */
bool keeps_registers(void);
#ifdef __x86_64__
__asm__(".text\n"
        "keeps_registers:\n"
        "    .set n, 1; .irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
        "    mov $-n, %\\r; .set n, n + 1; .endr\n"
#ifdef __SSE2__
        "    .irp x, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "    movq %rax, %xmm\\x; .endr\n"
#endif
        "    call nothing\n"
        "    .set n, 1; .irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
        "    cmp $-n, %\\r; jne 1f; .set n, n + 1; .endr\n"
#ifdef __SSE2__
        "    .irp x, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "    movq %xmm\\x, %rcx; cmp %rax, %rcx; jne 1f; .endr\n"
#endif
        "    mov $1, %eax; ret\n"
        "1:  xor %eax, %eax; ret\n");
#else
#define EACH_REGISTER ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 18\n"
__asm__(".text\n"
        "keeps_registers:\n"
        "    str x30, [sp, -16]!\n" EACH_REGISTER "    mov x\\n, -1 - \\n; .endr\n"
#ifdef __ARM_NEON
        "    fmov d1, x1; fmov d16, x1\n"
#endif
        "    bl nothing\n"
        "    ldr x30, [sp], 16\n" EACH_REGISTER "    cmn x\\n, 1 + \\n; b.ne 1f; .endr\n"
#ifdef __ARM_NEON
        "    .irp n, 1, 16; fmov x0, d\\n; cmp x0, x1; b.ne 1f; .endr\n"
#endif
        "    mov w0, 1; ret\n"
        "1:  mov w0, 0; ret\n");
#endif

/* ---- Its own helpers, program type and hooks ---- */

static uint64_t report(uint64_t which, uint64_t b, uint64_t c, uint64_t d, uint64_t e)
{
    return (uint64_t[]){rounds, failures, last_answer}[which % 3];
}

/* It uses the vector registers, and calls a function that may be probed. */
static uint64_t reverse(uint64_t from, uint64_t size, uint64_t to, uint64_t room, uint64_t e)
{
#ifdef __SSE2__
    __asm__ volatile("pxor %%xmm0, %%xmm0; pxor %%xmm9, %%xmm9" : : : "xmm0", "xmm9");
#elif defined(__ARM_NEON)
    __asm__ volatile("movi d1, 0; movi d16, 0" : : : "v1", "v16");
#endif
    for (uint64_t i = 0; i < size && i < room; i++)
        ((char *)to)[i] = ((const char *)from)[size - 1 - i];
    return tail_callee((long)size);
}

static uint64_t toll(uint64_t lane, uint64_t b, uint64_t c, uint64_t d, uint64_t e)
{
    return 100 * lane;
}

struct route {
    const char *data, *data_end;
    uint64_t lane;
};

static struct unibpf_hook choose_route = {"choose_route", "router"};

void exercise_start(void)
{
    static const struct unibpf_type router = {"router", sizeof(struct route), .has_data = true};
    static const struct unibpf_helper helpers[] = {{"exercise_report", "n", report},
                                                   {"exercise_reverse", "rw", reverse},
                                                   {"route_toll", "n", toll, .only = "router"}};
    check(!unibpf_add_type(&router) && unibpf_add_type(&router));
    for (int i = 0; i < 3; i++)
        check(!unibpf_add_helper(&helpers[i]) && unibpf_add_helper(&helpers[i]));
    check(!unibpf_add_hook(&choose_route));
    check(unibpf_add_hook(&(struct unibpf_hook){"two words", "router"}));
    check(unibpf_add_hook(&(struct unibpf_hook){"untyped", "absent"}));
    check(unibpf_add_helper(&(struct unibpf_helper){"six_arguments", "rwr", toll}));

    static _Alignas(16) void *stack[8192];
    stack[8192 - SAVED_WORDS + SAVED_RETURN] = (void *)other_thread;
    stacks[1] = &stack[8192 - SAVED_WORDS];
}

void exercise_interrupt(void)
{
    check(descend(opaque(3)) == 3);
}

void exercise_round(void)
{
    struct client client = {7, NULL, {&commands[0], &commands[1]}, .copy = commands[0]};
    client.untyped = "some text";
    client.uri.data = "/a/b HTTP/1.1";
    client.uri.length = rounds % 2 ? 2 : 4;
    client.handler = descend;
    check(half_inlined(1) + not_inlined(2) + copy_of_six(opaque(3)) == 6);
    check(six(opaque(1), 2, 3, 4, 5, -6) == 19);
    check(descend(opaque(20)) == 20);
    check(tail_caller(opaque(4)) == 9 + always_inlined(0));
    check(serve(&client, "GET a", rounds % 16 ? 1 : -1) == -'G');
    check(around_large(opaque(3), (struct large){.words[8] = 4}, opaque(5)).words[0] == 12);
    jump_out((long)(rounds % 7));
    check(take_turns(0, (long)rounds) == (long)rounds);
    check(keeps_registers());
    last_answer = unibpf_call(&choose_route, &(struct route){.lane = 3}, "north", 5, 42);
    rounds++;
}
