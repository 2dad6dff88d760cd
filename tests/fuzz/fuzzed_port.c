/* What the fuzzer changes in the in-process port: runs repeat, and stray accesses show. */
#define _GNU_SOURCE
#include "fuzzed_port.h"

#include "bundle.h"
#include "extension.h"
#include "memory.h"

#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CANARY = 0xa5, MOST_MEMORY = 64 << 20 };
static const size_t BOX = (size_t)4 << 30;

struct ub_span shared_file;
bool verbose;
static uint64_t now;
static size_t ranges;
static size_t committed;

void port_reset(void)
{
    assert(!ranges && "the runtime has leaked memory");
    now = committed = 0;
}

/* An input that asks for more finds the guest out of memory. */
bool __real_unibpf_port_commit(void *start, size_t size);
bool __wrap_unibpf_port_commit(void *start, size_t size)
{
    if (size > MOST_MEMORY - committed)
        return false;
    committed += size;
    return __real_unibpf_port_commit(start, size);
}

/* A page lies on each side. Around a box it is a canary, and around all else it traps.
 * ASan's own mmap would spend most of the time clearing its shadow. */
void *__wrap_unibpf_port_reserve(size_t size)
{
    long start = syscall(SYS_mmap, NULL, size + 2 * UNIBPF_PAGE, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == -1)
        return NULL;
    for (size_t at = 0; size >= BOX && at <= UNIBPF_PAGE + size; at += UNIBPF_PAGE + size) {
        __real_unibpf_port_commit((char *)start + at, UNIBPF_PAGE);
        memset((char *)start + at, CANARY, UNIBPF_PAGE);
    }
    ranges++;
    return (char *)start + UNIBPF_PAGE;
}

void __wrap_unibpf_port_release(uint8_t *start, size_t size)
{
    static const uint8_t canary[UNIBPF_PAGE] = {[0 ... UNIBPF_PAGE - 1] = CANARY};
    if (size >= BOX)
        assert(!memcmp(start - UNIBPF_PAGE, canary, UNIBPF_PAGE) &&
               !memcmp(start + size, canary, UNIBPF_PAGE) && "a program has left its box");
    ASAN_UNPOISON_MEMORY_REGION(start + size - UNIBPF_PAGE, UNIBPF_PAGE);
    syscall(SYS_munmap, start - UNIBPF_PAGE, size + 2 * UNIBPF_PAGE);
    ranges--;
}

/* A block gets whole pages, so ASan must be told where it really ends. */
void *__real_ub_allocate(size_t size);
void *__wrap_ub_allocate(size_t size)
{
    char *block = __real_ub_allocate(size);
    if (block)
        ASAN_POISON_MEMORY_REGION(block + size, -(uintptr_t)(block + size) % UNIBPF_PAGE);
    return block;
}

/* No fuzzer forges a signature, so any holds whose last bit is clear, as a true one's is. */
bool ub_is_signed(struct ub_span bytes, const uint8_t key[32])
{
    return bytes.start[bytes.size - 1] < 0x80;
}

/* A trusted key may sign any machine code, so that is loaded and never run. */
static struct ub_outcome return_at_once(uint8_t *box, uint64_t context, uint64_t table,
                                        int64_t budget, const struct ub_program *program)
{
    return (struct ub_outcome){0, budget};
}

extern const struct ub_engine __real_ub_native_engine;

static bool load_native(struct ub_extension *extension, uint32_t index, struct ub_text *error)
{
    bool loaded = __real_ub_native_engine.load(extension, index, error);
    extension->programs[index].entry = return_at_once;
    return loaded;
}

static void unload_native(struct ub_program *program)
{
    __real_ub_native_engine.unload(program);
}

const struct ub_engine __wrap_ub_native_engine = {"native", load_native, unload_native};

uint64_t __wrap_unibpf_port_random(void)
{
    return 1;
}

uint64_t __wrap_unibpf_port_monotonic_ns(void)
{
    return now += 20 * 1000 * 1000;
}

int64_t __wrap_unibpf_port_read_file(const char *path, uint64_t offset, void *to, size_t size)
{
    offset = ub_min(offset, shared_file.size);
    size = ub_min(size, shared_file.size - offset);
    memcpy(to, shared_file.start + offset, size);
    return (int64_t)size;
}

__attribute__((no_sanitize("coverage"))) void
unibpf_port_console_write(void *console, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        assert((text[i] >= ' ' && text[i] <= '~') || text[i] == '\n');
    if (verbose)
        fwrite(text, 1, size, stdout);
}

void unibpf_port_yield(void)
{
}

struct unibpf_image unibpf_port_image(void)
{
    return (struct unibpf_image){0};
}

void unibpf_port_patch(void *code, const void *bytes, size_t size)
{
    abort();
}
