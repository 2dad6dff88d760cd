/* The maps and globals that the verifier's tests share. */
#pragma once

#include "shapes.h"

#define MAP(kind, value_type, flags)                                                               \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(max_entries, 4);                                                                    \
        __uint(map_flags, flags);                                                                  \
        __type(key, __u32);                                                                        \
        __type(value, value_type);                                                                 \
    }
#define QUEUE(flags)                                                                               \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_QUEUE);                                                          \
        __uint(max_entries, 4);                                                                    \
        __uint(map_flags, flags);                                                                  \
        __type(value, __u64);                                                                      \
    }

struct pair {
    __u64 first;
    __u64 second;
};

MAP(ARRAY, struct pair, 0) pairs SEC(".maps");
MAP(HASH, struct pair, 0) empty SEC(".maps");
MAP(ARRAY, __u64, BPF_F_RDONLY_PROG) frozen SEC(".maps");
MAP(ARRAY, struct pair, 0) more_pairs SEC(".maps");
MAP(PROG_ARRAY, __u32, 0) programs SEC(".maps");
QUEUE(0) queue SEC(".maps");
QUEUE(BPF_F_RDONLY_PROG) frozen_queue SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 4);
    __type(key, __u32);
    __array(values, MAP(ARRAY, struct pair, 0));
} outer SEC(".maps");

const volatile __u64 setting = 5;
__u32 zero;
__u32 one = 1;

char LICENSE[] SEC("license") = "GPL";
