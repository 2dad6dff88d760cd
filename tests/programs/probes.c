/* For the functions of tests/guest/exercise.c. */
#include <unibpf/tracing.h>

__u64 entries, returns, wrong;
__s64 seen[6], result;
__u64 function, caller, thread;

SEC("tracer")
int BPF_PROBE(arguments, long a, long b, long c, long d, long e, long f)
{
    __builtin_memcpy(seen, (__s64[]){a, b, c, d, e, f}, sizeof(seen));
    function = PT_REGS_IP(ctx);
    caller = PT_REGS_RET(ctx);
    thread = bpf_get_current_pid_tgid();
    wrong += ctx->returning;
    return ++entries;
}

SEC("tracer/return")
int BPF_RETPROBE(results, long value)
{
    result = value;
    caller = PT_REGS_RET(ctx);
    wrong += !ctx->returning;
    return ++returns;
}

/* Each of the functions that it is attached to returns times * argument + plus. */
const volatile __u32 argument;
const volatile __s64 times = 1, plus;

SEC("tracer/both")
int pairs(struct tracer_md *ctx)
{
    if (!ctx->returning)
        return ++entries;
    wrong += ctx->result != times * ctx->arguments[argument < 6 ? argument : 0] + plus;
    return ++returns;
}

SEC("tracer/both")
int anywhere(struct tracer_md *ctx)
{
    return ctx->returning ? ++returns : ++entries;
}

extern __u64 exercise_reverse(const void *from, __u64 size, void *to, __u64 room);
char reversed[4];

SEC("tracer/both")
int with_the_applications_helper(struct tracer_md *ctx)
{
    result = exercise_reverse("abc", 3, reversed, 4);
    return ++entries;
}

SEC("tracer")
int runaway(struct tracer_md *ctx)
{
    entries++;
    while (*(volatile __u64 *)&entries > 2)
        wrong++;
    return 0;
}

struct client {
    long id;
};
char text[8];

SEC("tracer")
int BPF_PROBE(reading, struct client *client, const char *line)
{
    seen[0] = BPF_READ(client->id);
    seen[1] = bpf_probe_read_kernel_str(text, sizeof(text), line);
    seen[2] = bpf_probe_read((__u64)line, 2);
    seen[3] = bpf_get_addr("serve") == PT_REGS_IP(ctx);
    seen[4] = bpf_get_addr("no_such_symbol");
    return ++entries;
}
