/* The whole contract between the runtime and the platform that carries it.
 *
 * A port implements the first half and calls the second. One runtime is used by one thread at a
 * time. Addresses and sizes of memory are multiples of UNIBPF_PAGE. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNIBPF_PAGE 4096

/* ---- What a port provides ---- */

/* The two states that committed memory can be sealed into. Neither is writable. */
enum unibpf_seal { UNIBPF_READ_ONLY, UNIBPF_EXECUTABLE };

/* Takes a range of addresses in which every access traps. Returns NULL if there is none. */
void *unibpf_port_reserve(size_t size);
/* Backs part of a reserved range with zeroed memory, writable and not executable. */
bool unibpf_port_commit(void *start, size_t size);
bool unibpf_port_seal(void *start, size_t size, enum unibpf_seal seal);
/* Gives back a whole reserved range, and whatever was committed in it. */
void unibpf_port_release(void *start, size_t size);

uint64_t unibpf_port_monotonic_ns(void);
uint64_t unibpf_port_unix_seconds(void);
/* Bits that nobody outside the guest can predict. */
uint64_t unibpf_port_random(void);

/* One pointer of storage for the calling thread, at first NULL. Also called in a trap. */
void **unibpf_port_thread_slot(void);
/* Lets the application run. Long commands call it about every millisecond. */
void unibpf_port_yield(void);
void unibpf_port_console_write(void *console, const char *text, size_t size);

/* ---- What the runtime provides ---- */

struct unibpf;

/* Starts a runtime. `settings` is a command line, whose words that start with "unibpf." are read;
 * `console` is handed back to unibpf_port_console_write. On failure, `*error` says why. */
struct unibpf *unibpf_start(const char *settings, void *console, const char **error);
void unibpf_stop(struct unibpf *runtime);

/* Hands over bytes from the console. Commands run, and are answered, before it returns. */
void unibpf_console_input(struct unibpf *runtime, const char *text, size_t size);

/* Called on a page fault. If a program caused it, returns the address at which the port must
 * resume the thread, with its stack as it is. Otherwise returns 0: the fault is the port's. */
uintptr_t unibpf_page_fault(uintptr_t address, bool write);
