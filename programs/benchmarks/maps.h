/* Declaring a map, and counting in one. */
#pragma once

#include <unibpf/bpf.h>

#define MAP(name, kind, entries, key_type, value_type)                                             \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __uint(max_entries, entries);                                                              \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

struct traffic {
    __u64 packets;
    __u64 bytes;
};

static __always_inline void count(struct traffic *traffic, struct xdp_md *ctx)
{
    traffic->packets++;
    traffic->bytes += (void *)(long)ctx->data_end - (void *)(long)ctx->data;
}
