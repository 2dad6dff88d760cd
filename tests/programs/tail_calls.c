#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

int again(struct xdp_md *ctx);
int last(struct xdp_md *ctx);

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 4);
    __type(key, __u32);
    __array(values, int(struct xdp_md *));
} steps SEC(".maps") = {.values = {[1] = again, [2] = last}};

__u32 rounds;

SEC("xdp") int start(struct xdp_md *ctx)
{
    __u8 *data = (void *)(long)ctx->data;
    rounds = 0;
    if (data + 1 <= (__u8 *)(long)ctx->data_end)
        bpf_tail_call(ctx, &steps, *data);
    return 1000;
}

SEC("xdp") int again(struct xdp_md *ctx)
{
    rounds++;
    bpf_tail_call(ctx, &steps, 1);
    return rounds;
}

SEC("xdp") int last(struct xdp_md *ctx)
{
    return 2000;
}

char LICENSE[] SEC("license") = "GPL";
