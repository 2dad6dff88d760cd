/* The one header that a program needs: Linux's and libbpf's, plus UniBPF's own additions. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <unibpf/contexts.h>
#include <unibpf/helper_ids.h>

#define UNIBPF_HELPER(result, name, ...)                                                           \
    static result (*const bpf_##name)(__VA_ARGS__) = (void *)UNIBPF_FUNC_##name

/* Adds zeroed space at each end of a `bpffilter` program's packet, or removes some if the amount
 * is negative. Returns 0 or -EINVAL. Pointers into the packet must be read again afterwards. */
UNIBPF_HELPER(long, packet_add_space, int head, int tail);

/* A store that all extensions share with the console. A missing key gives 2^64 - 1. */
UNIBPF_HELPER(__u64, map_get, __u64 first, __u64 second);
UNIBPF_HELPER(long, map_put, __u64 first, __u64 second, __u64 value);
UNIBPF_HELPER(long, map_del, __u64 first, __u64 second);

UNIBPF_HELPER(__u64, time_get_ns, void);

/* The verifier checks the first byte of a string. Only the box bounds the rest. */
UNIBPF_HELPER(long, puts, const char *text, __u64 checked);
#define bpf_puts(text) bpf_puts(text, 1)

/* The rest is for privileged program types. */

/* Both give the address of a symbol, or 0. For a function, that is what a probe on it finds in
 * traced_function_address. */
UNIBPF_HELPER(__u64, get_addr, const char *name, __u64 checked);
UNIBPF_HELPER(__u64, get_ret_addr, const char *name, __u64 checked);
#define bpf_get_addr(name) bpf_get_addr(name, 1)
#define bpf_get_ret_addr(name) bpf_get_ret_addr(name, 1)

/* Sends an event that names the function at this address. */
UNIBPF_HELPER(long, notify, __u64 address);

/* bpf_probe_read(address, size) returns the value of up to 8 bytes of the guest's memory, or 0.
 * With three arguments it is Linux's helper. */
static __u64 (*const unibpf_probe_read)(__u64 address, __u64 size) = (void *)UNIBPF_FUNC_probe_read;
#define UNIBPF_FOURTH(a, b, c, chosen, ...) chosen
#define bpf_probe_read(...)                                                                        \
    UNIBPF_FOURTH(__VA_ARGS__, bpf_probe_read_kernel, unibpf_probe_read)(__VA_ARGS__)
#define bpf_probe_read_str bpf_probe_read_kernel_str
