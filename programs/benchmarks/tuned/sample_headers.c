/* Exports the first bytes of every fourth packet, as an sFlow agent does. */
#include "../packet.h"

struct sample {
    __u32 number;
    __u32 size;
    __u8 header[48];
};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 24);
} samples SEC(".maps");

const volatile __u32 one_in = 4;
__u32 seen;

SEC("xdp")
int sample_headers(struct xdp_md *ctx)
{
    if (++seen % one_in)
        return XDP_PASS;
    struct sample sample = {seen, (void *)(long)ctx->data_end - (void *)(long)ctx->data};
    if (bpf_xdp_load_bytes(ctx, 0, sample.header, sizeof(sample.header)) == 0)
        bpf_ringbuf_output(&samples, &sample, sizeof(sample), BPF_RB_NO_WAKEUP);
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
