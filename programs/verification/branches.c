/* A short loop with branches in it: a score for some text. */
#include <unibpf/bpf.h>

SEC("executable")
__u64 branches(struct executable_md *ctx)
{
    __u64 score = 0;
    for (int at = 0; at < 256 && ctx->data + at < ctx->data_end; at++) {
        char letter = ctx->data[at];
        if (letter >= 'a' && letter <= 'z')
            letter -= 'a' - 1;
        else if (letter >= '0' && letter <= '9')
            letter &= 15;
        score += letter;
    }
    return score;
}
