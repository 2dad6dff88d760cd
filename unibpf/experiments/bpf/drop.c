/* A BPFFilter that lets nothing through. */
#include <unibpf/bpf.h>

SEC("bpffilter")
int drop(struct bpffilter_md *ctx)
{
    return XDP_DROP;
}
