/* The timed loop over packets, as an XDP program for Linux's test runs.
 *
 * A program can only be given the one frame of its test run, so each packet is copied there. The
 * clock is read around each call, and waits for the call's work. Timing a whole pass instead would
 * let the CPU hide a short program behind the copying, whatever was subtracted afterwards.
 *
 * Every other pass does all the same but finds no program to call, which gives the floor. */
#include <unibpf/bpf.h>

enum { LONGEST = 2047, SIZE = 1 << 26, PASSES = 128 };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, 4);
    __uint(value_size, SIZE + 4096);
} packets SEC(".maps"), results SEC(".maps");

/* The second place stays empty. */
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 2);
    __uint(key_size, 4);
    __uint(value_size, 4);
} subject SEC(".maps");

/* One system call makes all the passes, since each call waits for an RCU grace period. */
struct {
    __u32 size, keeps;
    __u32 number, read, written;
    __u64 ns[PASSES];
} pass;

/* A tail call from a function returns to that function's caller. */
static __noinline int call(struct xdp_md *ctx)
{
    if (pass.keeps || pass.number % 2)
        bpf_tail_call_static(ctx, &subject, 0);
    else
        bpf_tail_call_static(ctx, &subject, 1);
    int value = XDP_ABORTED;
    barrier_var(value);
    return value;
}

static __always_inline __u64 length(struct xdp_md *ctx)
{
    __u64 size = (void *)(long)ctx->data_end - (void *)(long)ctx->data;
    barrier_var(size);
    return size;
}

static __always_inline void keep(struct xdp_md *ctx, __u8 *kept, __u32 value)
{
    __u32 *to = (__u32 *)(kept + pass.written % SIZE);
    __u64 size = length(ctx) & LONGEST;
    to[0] = value;
    to[1] = 0;
    to[2] = size;
    pass.written += 12 + size;
    barrier_var(size);
    if (size > 0)
        bpf_xdp_load_bytes(ctx, 0, to + 3, size);
}

/* Each run does one packet. */
SEC("xdp")
int drive(struct xdp_md *ctx)
{
    __u32 zero = 0;
    __u8 *given = bpf_map_lookup_elem(&packets, &zero);
    __u8 *kept = bpf_map_lookup_elem(&results, &zero);
    if (!given || !kept)
        return XDP_ABORTED;
    __u8 *from = given + pass.read % SIZE;
    __u64 size = *(__u32 *)from & LONGEST;
    barrier_var(size);
    if (size < 1 || bpf_xdp_adjust_tail(ctx, size - length(ctx)) ||
        bpf_xdp_store_bytes(ctx, 0, from + 4, size))
        return XDP_ABORTED;

    __u64 start = bpf_ktime_get_ns();
    __u32 value = call(ctx);
    __u64 ns = bpf_ktime_get_ns() - start;
    pass.ns[pass.number % PASSES] += ns;

    if (pass.keeps)
        keep(ctx, kept, value);
    bpf_xdp_adjust_head(ctx, length(ctx) - size);
    pass.read += 4 + size;
    if (pass.read == pass.size) {
        pass.read = 0;
        pass.number++;
    }
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
