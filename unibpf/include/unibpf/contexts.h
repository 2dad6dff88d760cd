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
