/* The probe behind `Trace`. Its settings and a plan for each function say what it does. */
#include <unibpf/tracing.h>

enum { MAX_STEPS = 8, BUCKETS = 40, TEXT = 64 };

const volatile __u8 awaits_return, groups_calls, logs_calls;
const volatile __u64 slower_than_ns;

/* A value starts as an argument. Each step adds an offset to it and loads from there. */
struct path {
    __u8 argument;
    __u8 steps;
    __u8 sizes[MAX_STEPS];
    __u8 shift; /* with the mask, the bits that count in the end */
    __u64 mask;
    __s64 offsets[MAX_STEPS];
};

struct plan {
    struct path key, length;
    __s64 text_offset; /* from the end of the key's path */
    __u8 is_text, has_length, longest;
    __u8 strings; /* a bit for each argument whose text is logged */
};

struct key {
    __u64 function;
    __u64 readable;
    char value[KEY_SIZE];
};

struct totals {
    __u64 calls, total_ns, longest_ns;
    __u64 histogram[BUCKETS]; /* by the bit length of the nanoseconds */
};

/* log.py reads this. A record ends after its last readable string. */
struct call {
    __u64 result, elapsed_ns;
    __u64 arguments[6];
    __u64 readable; /* a bit for each string */
    struct key key;
    char strings[6][TEXT];
};

struct identity {
    __u64 call, function;
};

#define MAP(name, kind, entries, key_type, value_type)                                             \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __uint(max_entries, entries);                                                              \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

MAP(plans, BPF_MAP_TYPE_HASH, FUNCTIONS, __u64, struct plan);
MAP(groups, BPF_MAP_TYPE_HASH, GROUPS, struct key, struct totals);
/* A call that never returns is evicted in time. */
MAP(waiting, BPF_MAP_TYPE_LRU_HASH, WAITING, struct identity, struct call);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, LOG_SIZE);
} logged SEC(".maps");

struct call current;
__u64 ungrouped; /* calls that came when `groups` was full */
static const struct totals nothing;

static __always_inline int follow(const struct path *path, __u64 *found)
{
    __u64 value = current.arguments[path->argument < 6 ? path->argument : 0];
    for (int i = 0; i < MAX_STEPS && i < path->steps; i++) {
        __u64 next = 0;
        __u32 size = path->sizes[i];
        if (size > 8 || bpf_probe_read_kernel(&next, size, (void *)value + path->offsets[i]))
            return 0;
        value = next;
    }
    *found = value >> (path->shift & 63) & path->mask;
    return 1;
}

static __always_inline int read_key(const struct plan *plan)
{
    __u64 value, length = plan->longest;
    if (!follow(&plan->key, &value) || (plan->has_length && !follow(&plan->length, &length)))
        return 0;
    if (!plan->is_text) {
        *(__u64 *)current.key.value = value;
        return 1;
    }
    if (length > plan->longest)
        length = plan->longest;
    /* Empty text needs no valid address. */
    return !length || bpf_probe_read_kernel_str(current.key.value, length % KEY_SIZE + 1,
                                                (void *)value + plan->text_offset) > 0;
}

static __always_inline void describe(struct tracer_md *ctx, const struct plan *plan)
{
    current.key = (struct key){PT_REGS_IP(ctx)};
    current.readable = 0;
#pragma unroll
    for (int i = 0; i < 6; i++) {
        current.arguments[i] = ctx->arguments[i];
        if (logs_calls && plan->strings >> i & 1 &&
            bpf_probe_read_kernel_str(current.strings[i], TEXT, (void *)ctx->arguments[i]) > 0)
            current.readable |= 1 << i;
    }
}

static __always_inline __u32 bit_length(__u64 number)
{
    __u32 length = 0;
#pragma unroll
    for (int step = 32; step; step /= 2) {
        __u32 shift = number >> step ? step : 0;
        number >>= shift;
        length += shift;
    }
    return length + number;
}

static __always_inline void count(__u64 ns)
{
    struct totals *totals = bpf_map_lookup_elem(&groups, &current.key);
    if (!totals && !bpf_map_update_elem(&groups, &current.key, &nothing, BPF_NOEXIST))
        totals = bpf_map_lookup_elem(&groups, &current.key);
    if (!totals) {
        ungrouped++;
        return;
    }
    totals->calls++;
    if (awaits_return) {
        __u32 bucket = bit_length(ns);
        totals->total_ns += ns;
        totals->longest_ns = ns > totals->longest_ns ? ns : totals->longest_ns;
        totals->histogram[bucket < BUCKETS ? bucket : BUCKETS - 1]++;
    }
}

SEC("tracer")
int trace(struct tracer_md *ctx)
{
    struct identity identity = {ctx->call, PT_REGS_IP(ctx)};
    current.key.function = identity.function;
    if (groups_calls || logs_calls) {
        const struct plan *plan = bpf_map_lookup_elem(&plans, &identity.function);
        if (!plan)
            return 0;
        /* Arguments are read at the entry, since the call may change or free what they point to. */
        struct call *entered = ctx->returning ? bpf_map_lookup_elem(&waiting, &identity) : NULL;
        if (entered) {
            current = *entered;
            bpf_map_delete_elem(&waiting, &identity);
        } else {
            describe(ctx, plan);
        }
        /* A key that the call itself fills in can be read only at the return. */
        if (groups_calls && !current.key.readable)
            current.key.readable = read_key(plan);
        if (awaits_return && !ctx->returning)
            return bpf_map_update_elem(&waiting, &identity, &current, BPF_ANY);
    }
    if (slower_than_ns && ctx->elapsed_ns <= slower_than_ns)
        return 0;
    count(ctx->elapsed_ns);
    if (logs_calls) {
        current.result = ctx->result;
        current.elapsed_ns = ctx->elapsed_ns;
        __u64 size = __builtin_offsetof(struct call, strings) + TEXT * bit_length(current.readable);
        if (size <= sizeof(current))
            bpf_ringbuf_output(&logged, &current, size, 0);
    }
    return 0;
}
