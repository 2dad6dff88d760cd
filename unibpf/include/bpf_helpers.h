/* The name under which programs for the research prototypes include their header. */
#pragma once

#include <unibpf/bpf.h>

/* A legacy map definition, for SEC("maps"). libbpf 1.0 dropped it. */
struct bpf_map_def {
    unsigned int type;
    unsigned int key_size;
    unsigned int value_size;
    unsigned int max_entries;
    unsigned int map_flags;
};

#define COUNT_KEY 0
#ifndef UINT64_MAX
#define UINT64_MAX 0xffffffffffffffffULL
#endif
