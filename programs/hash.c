/* FNV-1a over the first 256 bytes of the data. */
#include <unibpf/bpf.h>

SEC("executable")
__u64 hash(struct executable_md *ctx)
{
    __u64 state = 0xcbf29ce484222325;
    for (int i = 0; i < 256; i++) {
        char *byte = ctx->data + i;
        if (byte >= ctx->data_end)
            break;
        state = (state ^ (__u8)*byte) * 0x100000001b3;
    }
    return state;
}
