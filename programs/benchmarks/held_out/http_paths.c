/* Counts HTTP requests by the hash of their path, and drops those that climb out of the root. */
#include "../maps.h"
#include "../packet.h"

#include <linux/tcp.h>

MAP(requests, BPF_MAP_TYPE_HASH, 4096, __u32, __u64);

SEC("xdp")
int http_paths(struct xdp_md *ctx)
{
    struct packet packet;
    if (!find_ip(ctx, &packet))
        return XDP_PASS;
    struct tcphdr *tcp = find_transport(&packet, IPPROTO_TCP, sizeof(*tcp));
    if (!tcp || tcp->dest != bpf_htons(80))
        return XDP_PASS;
    char *text = (char *)tcp + tcp->doff * 4;
    if ((void *)(text + 4) > packet.end || text[0] != 'G' || text[1] != 'E' || text[2] != 'T')
        return XDP_PASS;
    char *path = text + 4;
    __u32 hash = 5381;
    char previous = 0;
    for (int i = 0; i < 96; i++) {
        if ((void *)(path + i + 1) > packet.end)
            return XDP_PASS;
        char letter = path[i];
        if (letter == ' ' || letter == '?')
            break;
        if (letter == '.' && previous == '.')
            return XDP_DROP;
        hash = hash * 33 + letter;
        previous = letter;
    }
    __u64 *seen = bpf_map_lookup_elem(&requests, &hash);
    if (seen)
        __sync_fetch_and_add(seen, 1);
    else
        bpf_map_update_elem(&requests, &hash, &(__u64){1}, BPF_NOEXIST);
    return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
