/* The probes of the tracing benchmark. All but the last are those of the thesis's figure 6.18. */
#include <unibpf/tracing.h>

static __always_inline void count_in_store(struct tracer_md *ctx)
{
    __u64 before = bpf_map_get(PT_REGS_IP(ctx), 0);
    bpf_map_put(PT_REGS_IP(ctx), 0, before == ~0ULL ? 1 : before + 1);
}

SEC("tracer")
int nop(struct tracer_md *ctx)
{
    return 0;
}

SEC("tracer")
int count(struct tracer_md *ctx)
{
    count_in_store(ctx);
    return 0;
}

/* A thousand instructions that do nothing, which `native` deletes. */
SEC("tracer")
int dummy_count(struct tracer_md *ctx)
{
    __u64 result = 0;
    count_in_store(ctx);
    asm volatile(".rept 1000\n %0 += 0\n .endr" : "+r"(result));
    return result;
}

__u64 digest;

/* A thousand instructions, each of which needs the one before. */
SEC("tracer")
int long_hash(struct tracer_md *ctx)
{
    __u64 hash = digest;
    __u64 argument = PT_REGS_PARM1(ctx);
    asm volatile(".rept 250\n %0 ^= %1\n %0 *= 0x1000193\n %0 = be64 %0\n %0 += 7\n .endr"
                 : "+r"(hash)
                 : "r"(argument));
    digest = hash;
    return 0;
}
