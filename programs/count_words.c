/* Counts how often it has seen each word, and returns the count of this one. */
#include <unibpf/bpf.h>

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, char[16]);
    __type(value, __u64);
} counts SEC(".maps");

__u64 total;

SEC("executable")
__u64 count_words(struct executable_md *ctx)
{
    char word[16] = {};
#pragma unroll
    for (int i = 0; i < 16; i++) {
        if (ctx->data + i + 1 > ctx->data_end)
            break;
        word[i] = ctx->data[i];
    }
    total++;

    __u64 *count = bpf_map_lookup_elem(&counts, word);
    if (count)
        return ++*count;
    __u64 first = 1;
    bpf_printk("a new word, after %llu in all", total - 1);
    return bpf_map_update_elem(&counts, word, &first, BPF_NOEXIST) == 0;
}
