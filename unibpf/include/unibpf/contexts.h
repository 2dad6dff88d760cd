/* What a program receives as its argument. An `xdp` program gets Linux's struct xdp_md. */
#pragma once

/* SEC("executable"). The data is the text of the command, or the bytes given to `run`. */
typedef struct executable_md {
    char *data;
    char *data_end;
    unsigned long long data_meta;
} uk_bpf_type_executable_t;

/* SEC("bpffilter"). The data is a packet, which came in on `port`. */
struct bpffilter_md {
    void *data;
    void *data_end;
    unsigned int port;
};

/* SEC("tracer") runs when a function is entered, SEC("tracer/return") when it returns, and
 * SEC("tracer/both") at both moments. A probe's data is just its `ctx`. */
typedef struct tracer_md {
    char *data;
    char *data_end;
    unsigned long long data_meta;
    struct UbpfTracerCtx {
        unsigned long long traced_function_address;
    } ctx;
    /* The first six that are integers or pointers, as they were at the entry. */
    unsigned long long arguments[6];
    unsigned long long caller;
    /* The same at a call's entry and its return. Only its own tail calls share it meanwhile. */
    unsigned long long call;
    /* These three are 0 at the entry. */
    unsigned long long returning;
    unsigned long long result;
    unsigned long long elapsed_ns;
} bpf_tracer_ctx_descriptor_t;
