/* Linux's protection keys. While a program runs, its thread has no right to any of the process's
 * other memory, so neither Linux nor a signal's handler may want any on its behalf. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include "keys.h"

#include "port.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#include <immintrin.h>

__attribute__((used)) static int key = -1;

static void allocate(void)
{
    key = pkey_alloc(0, 0);
}

const char *unibpf_port_isolation(uint32_t *rights)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, allocate);
    if (key < 0)
        return "this CPU, or Linux on it, gives no protection key";
    keys_admit_thread();
    *rights = ~((uint32_t)3 << 2 * key);
    return NULL;
}

void keys_admit_thread(void)
{
    if (key >= 0)
        pkey_set(key, 0);
}

bool unibpf_port_expose(void *start, size_t size)
{
    return pkey_mprotect(start, size, PROT_READ | PROT_WRITE, key) == 0;
}

/* Linux writes to this record of glibc's whenever it has preempted the thread. */
static void set_restartable_sequences(bool on)
{
    enum { FIRST_SIZE = 32 };
    if (__rseq_size)
        syscall(SYS_rseq, (char *)__builtin_thread_pointer() + __rseq_offset,
                __rseq_size > FIRST_SIZE ? __rseq_size : FIRST_SIZE, on ? 0 : RSEQ_FLAG_UNREGISTER,
                RSEQ_SIG);
}

__attribute__((target("pku"))) void unibpf_port_isolating(bool begins)
{
    static _Thread_local struct {
        sigset_t blocked;
        stack_t stack;
        uint32_t rights;
    } before;
    if (begins) {
        sigset_t others;
        sigfillset(&others);
        sigdelset(&others, SIGSEGV);
        pthread_sigmask(SIG_BLOCK, &others, &before.blocked);
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &before.stack);
        set_restartable_sequences(false);
        before.rights = _rdpkru_u32();
    } else {
        _wrpkru(before.rights);
        set_restartable_sequences(true);
        sigaltstack(&before.stack, NULL);
        pthread_sigmask(SIG_SETMASK, &before.blocked, NULL);
    }
}

__attribute__((naked)) void keys_on_fault(int number, siginfo_t *info, void *context)
{
    __asm__("cmpl $0, key(%rip); jl on_fault;"
            "mov %rdx, %r8; xor %eax, %eax; xor %ecx, %ecx; xor %edx, %edx; wrpkru; mov %r8, %rdx;"
            "jmp on_fault");
}

#endif
