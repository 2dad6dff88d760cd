/* For probes. Arguments and results are the guest's own: read what they point to with
 * bpf_probe_read_kernel, bpf_probe_read_kernel_str or BPF_READ. */
#pragma once

#include <unibpf/bpf.h>

#define PT_REGS_PARM1(ctx) ((ctx)->arguments[0])
#define PT_REGS_PARM2(ctx) ((ctx)->arguments[1])
#define PT_REGS_PARM3(ctx) ((ctx)->arguments[2])
#define PT_REGS_PARM4(ctx) ((ctx)->arguments[3])
#define PT_REGS_PARM5(ctx) ((ctx)->arguments[4])
#define PT_REGS_PARM6(ctx) ((ctx)->arguments[5])
#define PT_REGS_RC(ctx) ((ctx)->result)
#define PT_REGS_RET(ctx) ((ctx)->caller)
#define PT_REGS_IP(context) ((context)->ctx.traced_function_address)

/* int BPF_PROBE(name, struct file *file, int flags) { ... } names the function's arguments, and
 * int BPF_RETPROBE(name, long result) { ... } its result. In both, `ctx` is the context. */
#define BPF_PROBE(name, parameters...)                                                             \
    UNIBPF_WRAP(name, (ctx UNIBPF_VALUES(ctx->arguments, ##parameters)), ##parameters)
#define BPF_RETPROBE(name, parameters...)                                                          \
    UNIBPF_WRAP(name, (ctx UNIBPF_VALUES(&ctx->result, ##parameters)), ##parameters)

/* The value of an expression that follows one pointer of the guest's, such as `file->size`.
 * It is zero if that memory cannot be read. */
#define BPF_READ(place)                                                                            \
    ({                                                                                             \
        __typeof_unqual__(place) unibpf_value;                                                     \
        bpf_probe_read_kernel(&unibpf_value, sizeof(unibpf_value), &(place));                      \
        unibpf_value;                                                                              \
    })

/* Each value is a number, which becomes whatever type its parameter has. */
#define UNIBPF_WRAP(name, values, parameters...)                                                   \
    name(struct tracer_md *ctx);                                                                   \
    static __always_inline __typeof__(name(0)) name##_body(struct tracer_md *ctx, ##parameters);   \
    __typeof__(name(0)) name(struct tracer_md *ctx)                                                \
    {                                                                                              \
        _Pragma("clang diagnostic push");                                                          \
        _Pragma("clang diagnostic ignored \"-Wint-conversion\"");                                  \
        return name##_body values;                                                                 \
        _Pragma("clang diagnostic pop");                                                           \
    }                                                                                              \
    static __always_inline __typeof__(name(0)) name##_body(struct tracer_md *ctx, ##parameters)

#define UNIBPF_EIGHTH(_0, _1, _2, _3, _4, _5, _6, chosen, ...) chosen
#define UNIBPF_VALUES(from, parameters...)                                                         \
    UNIBPF_EIGHTH(_, ##parameters, UNIBPF_6, UNIBPF_5, UNIBPF_4, UNIBPF_3, UNIBPF_2, UNIBPF_1,     \
                  UNIBPF_0)(from)
#define UNIBPF_0(from)
#define UNIBPF_1(from) , (from)[0]
#define UNIBPF_2(from) UNIBPF_1(from), (from)[1]
#define UNIBPF_3(from) UNIBPF_2(from), (from)[2]
#define UNIBPF_4(from) UNIBPF_3(from), (from)[3]
#define UNIBPF_5(from) UNIBPF_4(from), (from)[4]
#define UNIBPF_6(from) UNIBPF_5(from), (from)[5]
