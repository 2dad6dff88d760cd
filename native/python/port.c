/* The in-process port: the runtime on Linux, inside Python. module.cpp has the rest. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include "port.h"

#include "faults.h"
#include "keys.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

void *unibpf_port_reserve(size_t size)
{
    void *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

bool unibpf_port_commit(void *start, size_t size)
{
    if (mprotect(start, size, PROT_READ | PROT_WRITE) != 0)
        return false;
    /* A large map is read at random, so most of its cost would be misses in the TLB. */
    if (size >= (size_t)256 << 10)
        madvise(start, size, MADV_HUGEPAGE);
    return true;
}

bool unibpf_port_seal(void *start, size_t size, enum unibpf_seal seal)
{
    return mprotect(start, size, PROT_READ | (seal == UNIBPF_EXECUTABLE ? PROT_EXEC : 0)) == 0;
}

void unibpf_port_decommit(void *start, size_t size)
{
    madvise(start, size, MADV_DONTNEED);
    mprotect(start, size, PROT_NONE);
}

void unibpf_port_release(void *start, size_t size)
{
    munmap(start, size);
}

uint64_t unibpf_port_monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

uint64_t unibpf_port_unix_seconds(void)
{
    return time(NULL);
}

uint64_t unibpf_port_random(void)
{
    uint64_t bits = 0;
    arc4random_buf(&bits, sizeof(bits));
    return bits;
}

void **unibpf_port_thread_slot(void)
{
    /* Any other model may allocate on first use, which a signal handler must not do. */
    static _Thread_local void *slot __attribute__((tls_model("initial-exec")));
    return &slot;
}

uint64_t unibpf_port_thread_id(void)
{
    return gettid();
}

/* A probed function must not find errno changed. */
bool unibpf_port_read(void *to, uintptr_t from, size_t size)
{
    int before = errno;
    struct iovec ends[] = {{to, size}, {(void *)from, size}};
    bool read = process_vm_readv(getpid(), &ends[0], 1, &ends[1], 1, 0) == (ssize_t)size;
    errno = before;
    return read;
}

bool unibpf_port_list(const char *path, void (*visit)(void *, const char *, size_t), void *cookie)
{
    return false;
}

int64_t unibpf_port_read_file(const char *path, uint64_t offset, void *to, size_t size)
{
    return -1;
}

/* Here the host stands in for every device, through the console. */
bool unibpf_port_net_open(uint32_t device)
{
    return false;
}

size_t unibpf_port_net_lend(uint32_t device, enum unibpf_direction direction,
                            const struct unibpf_frame *frames, size_t count)
{
    return 0;
}

size_t unibpf_port_net_take(uint32_t device, enum unibpf_direction direction,
                            struct unibpf_frame *frames, size_t count)
{
    return 0;
}

static struct sigaction displaced;

#if defined(__x86_64__)
#define PROGRAM_COUNTER(machine) ((machine)->gregs[REG_RIP])

static bool was_a_write(const mcontext_t *machine)
{
    enum { WRITE_ACCESS = 2 };
    return machine->gregs[REG_ERR] & WRITE_ACCESS;
}
#else
#define PROGRAM_COUNTER(machine) ((machine)->pc)

/* The fault's syndrome is one of the records that follow the registers. */
static bool was_a_write(const mcontext_t *machine)
{
    enum { WRITE_ACCESS = 1 << 6 };
    const struct esr_context *record = (const void *)machine->__reserved;
    while (record->head.magic && record->head.magic != ESR_MAGIC)
        record = (const void *)((const char *)record + record->head.size);
    return record->head.magic && record->esr & WRITE_ACCESS;
}
#endif

void on_fault(int number, siginfo_t *info, void *context)
{
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    bool from_cpu = info->si_code > 0;
    uintptr_t address = (uintptr_t)info->si_addr;
    uintptr_t resume = from_cpu ? unibpf_page_fault(address, was_a_write(machine)) : 0;
    if (resume) {
        PROGRAM_COUNTER(machine) = (intptr_t)resume;
        return;
    }
    /* Not ours: let it happen again under the earlier handler. That one may hand it back. */
    sigaction(number, &displaced, NULL);
    displaced = (struct sigaction){.sa_handler = SIG_DFL};
    if (!from_cpu)
        (void)raise(number);
}

/* A program that carries this port without keys.c has no hardware isolation. */
__attribute__((weak, alias("on_fault"))) void keys_on_fault(int number, siginfo_t *info,
                                                            void *context);

__attribute__((weak)) void keys_admit_thread(void)
{
}

void catch_faults(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct sigaction ours = {.sa_sigaction = keys_on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    struct sigaction found;
    keys_admit_thread();
    pthread_mutex_lock(&lock);
    sigaction(SIGSEGV, &ours, &found);
    if (found.sa_sigaction != keys_on_fault)
        displaced = found;
    pthread_mutex_unlock(&lock);
}
