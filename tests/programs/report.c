/* Asks tests/guest/exercise.c for one of its figures. */
#include <unibpf/bpf.h>

extern __u64 exercise_report(__u64 which);

SEC("executable")
__u64 report(struct executable_md *ctx)
{
    return ctx->data + 1 <= ctx->data_end ? exercise_report(*ctx->data) : 0;
}
