/* What our patch adds to each uBPF machine. */
#pragma once

#include <stdint.h>

struct ubpf_box {
    uint8_t *base;
    uint64_t mask; /* of an offset: 32 bits, unless a lab guest omits the box */
    int64_t *budget;
    uint32_t *costs;       /* what each instruction takes from the budget */
    int32_t deepest_frame; /* a call with r10 here or lower goes too deep */
    void *cookie;          /* the last argument of a helper, and the only one of these two */
    void (*out_of_budget)(void *cookie);
    void (*too_deep)(void *cookie);
};
