/* The least that a BPFFilter can do. */
#include <unibpf/bpf.h>

SEC("bpffilter")
int pass(struct bpffilter_md *ctx)
{
    return XDP_PASS;
}
