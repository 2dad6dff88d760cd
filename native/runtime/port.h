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
/* Gives back the memory behind part of a reserved range, in which every access then traps. */
void unibpf_port_decommit(void *start, size_t size);
/* Gives back a whole reserved range, and whatever was committed in it. */
void unibpf_port_release(void *start, size_t size);

uint64_t unibpf_port_monotonic_ns(void);
uint64_t unibpf_port_unix_seconds(void);
/* Bits that nobody outside the guest can predict. */
uint64_t unibpf_port_random(void);

/* One pointer of storage for the calling thread, at first NULL. Also called in a trap. */
void **unibpf_port_thread_slot(void);
/* Lets the application run. Long commands call it at least every millisecond or so. */
void unibpf_port_yield(void);
void unibpf_port_console_write(void *console, const char *text, size_t size);

/* Calls `visit` with each name in a folder of the shared folder. `path` is relative, may be empty,
 * and holds no "..". Returns false if there is no such folder. */
bool unibpf_port_list(const char *path, void (*visit)(void *, const char *, size_t), void *cookie);

/* Reads a file of the shared folder, whose path is as above. Returns how many bytes it read, fewer
 * only at the end of the file, or -1. It may yield. */
int64_t unibpf_port_read_file(const char *path, uint64_t offset, void *to, size_t size);

/* ---- What a port provides for pipelines ----
 *
 * Network devices are numbered from 0. In a VM, the word pipeline.cards= of the command line has a
 * character for each network card, in order: the digit of its device, or "-" for the application's.
 *
 * The runtime lends devices its own buffers, which lie in committed memory, each within one page.
 * The port may use the 32 bytes in front of a frame. Only the first function may yield. */

enum unibpf_direction { UNIBPF_RECEIVE, UNIBPF_SEND };
enum { UNIBPF_MAX_DEVICES = 8, UNIBPF_MAX_LENT = 256 /* in each direction */ };

/* Two sizes that a buffer can come back with: its frame did not fit, or it has none of its own. */
#define UNIBPF_TOO_LONG UINT32_MAX
#define UNIBPF_NO_FRAME (UINT32_MAX - 1)

struct unibpf_frame {
    uint8_t *data;
    uint32_t size; /* the room to receive in, or the bytes received or to send */
    uint32_t tag;  /* the runtime's; the port only hands it back */
};

/* Returns false if there is no such device. A device that is open stays so. */
bool unibpf_port_net_open(uint32_t device);
/* Takes as many frames as it has room for, from the first on, and returns their number. */
size_t unibpf_port_net_lend(uint32_t device, enum unibpf_direction direction,
                            const struct unibpf_frame *frames, size_t count);
/* Gives back up to `count` frames that were filled or sent, oldest first, with their tag and the
 * size that was received.
 * It also says what the runtime waits for: when the port next tries to sleep, a frame that it could
 * give back here must prevent that sleep or end it. Frames of other queues must not. */
size_t unibpf_port_net_take(uint32_t device, enum unibpf_direction direction,
                            struct unibpf_frame *frames, size_t count);

/* ---- What a port provides for tracing ----
 *
 * A probe saves no vector register. So the runtime is built without them, and so is all that it
 * calls in a probe: memcpy and its kin, the monotonic clock, the thread's slot and id, and
 * unibpf_port_read. These may also be called in an interrupt, and none of them may yield. */

/* The running image. A port without probes leaves it empty. */
struct unibpf_image {
    const uint8_t *build_id;
    size_t build_id_size;
    /* The section __patchable_function_entries. Nothing else can be probed, so the runtime and the
     * code for boot, traps and context switches are built without -fpatchable-function-entry. */
    const uintptr_t *sites;
    size_t site_count;
};

struct unibpf_image unibpf_port_image(void);
/* Overwrites code at once: nothing runs in between, and no page becomes writable and executable. */
void unibpf_port_patch(void *code, const void *bytes, size_t size);
/* Copies from within one page at any address. Returns false, without trapping, unless it is RAM. */
bool unibpf_port_read(void *to, uintptr_t from, size_t size);
uint64_t unibpf_port_thread_id(void);

/* ---- What a port may provide for hardware isolation ----
 *
 * A port without it defines none of these. */

/* Returns why isolation cannot be had, or NULL. On x86-64, `*rights` becomes the value of PKRU
 * under which only exposed memory can be reached; the runtime itself runs with 0. */
const char *unibpf_port_isolation(uint32_t *rights);
/* Lets isolated code reach memory that was just committed, also once it is sealed. */
bool unibpf_port_expose(void *start, size_t size);
/* Called before and after work in which isolated code may run, but not for a probe or a hook. */
void unibpf_port_isolating(bool begins);

/* The rest is for arm64, where isolated code runs at EL0. */

struct unibpf_registers {
    uint64_t x[31], sp, pc;
};

/* Hands the pages around these bytes of sealed code to EL0, to execute and not to read. */
void unibpf_port_expose_code(const void *start, size_t size);
/* Goes on at EL0 until an svc, and returns its number. Exposed memory can be reached within 4 GiB
 * of `box`, and none from 5 GiB on. Any other exception goes to unibpf_page_fault. */
uint32_t unibpf_port_run_isolated(struct unibpf_registers *registers, const void *box);

/* ---- What the runtime provides ---- */

struct unibpf;

/* Starts a runtime. `settings` is a command line, whose words that start with "unibpf." are read;
 * `console` is handed back to unibpf_port_console_write. On failure, `*error` says why. */
struct unibpf *unibpf_start(const char *settings, void *console, const char **error);
void unibpf_stop(struct unibpf *runtime);

/* Hands over bytes from the console. Commands run, and are answered, before it returns. */
void unibpf_console_input(struct unibpf *runtime, const char *text, size_t size);

/* Lets the pipeline move some packets. Returns how many nanoseconds the port may now sleep, unless
 * a frame or console input comes first; UINT64_MAX for ever. A port with devices calls it from its
 * main loop, and from unibpf_port_yield. */
uint64_t unibpf_poll(struct unibpf *runtime);

/* Called on a page fault; a port with hardware isolation also calls it on any other exception, with
 * the address 0. If a program caused it, returns the address at which the port must resume the
 * thread, on any stack. Otherwise returns 0: the fault is the port's. */
uintptr_t unibpf_page_fault(uintptr_t address, bool write);
