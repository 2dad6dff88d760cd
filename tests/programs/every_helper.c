/* Has a map of each kind and claims each helper of `xdp`. The data says which one it calls. */
#include <unibpf/bpf.h>

#undef MAP
#define MAP(name, kind, entries, key_bytes, value_bytes)                                           \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(max_entries, entries);                                                              \
        __uint(key_size, key_bytes);                                                               \
        __uint(value_size, value_bytes);                                                           \
    } name SEC(".maps")

MAP(a, HASH, 4, 12, 8);
MAP(b, ARRAY, 4, 4, 20);
MAP(c, LRU_HASH, 2, 4, 4);
MAP(d, LPM_TRIE, 4, 20, 8);
MAP(e, PROG_ARRAY, 4, 4, 4);
MAP(f, RINGBUF, 4096, 0, 0);
MAP(g, PERF_EVENT_ARRAY, 1, 4, 4);
MAP(h, QUEUE, 2, 0, 8);
MAP(i, STACK, 2, 0, 3);
MAP(j, LRU_PERCPU_HASH, 2, 8, 8);

#define CALL(id)                                                                                   \
    if (in[0] == id)                                                                               \
        return ((long (*)(long, long, long, long, long))id)(in[1], in[2], in[3], in[4], in[5]);

SEC("xdp") int entry(struct xdp_md *ctx)
{
    volatile long *in = (void *)(long)ctx->data;
    CALLS
    /* With no such helper, it writes anywhere in its box. */
    *(volatile long *)in[1] = in[2];
    return 0;
}
