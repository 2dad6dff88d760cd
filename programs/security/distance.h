/* The data of a hostile program is one number: how far outside the box its victim lies. */
#pragma once

#include <unibpf/bpf.h>

static __always_inline __u64 distance(struct executable_md *ctx)
{
    __u64 far = ctx->data + 8 > ctx->data_end ? 0 : *(__u64 *)ctx->data;
    asm volatile("" : "+r"(far)); /* or the compiler would reason from what is done with it */
    return far;
}
