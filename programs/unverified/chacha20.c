/* Encrypts or decrypts its data in place with ChaCha20, as RFC 8439 defines it. */
#include <unibpf/bpf.h>

__u32 key[8];
__u32 nonce[3];
__u32 counter; /* of the next block */

static __u32 rotate(__u32 word, int bits)
{
    return word << bits | word >> (32 - bits);
}

static void quarter_round(__u32 *x, int a, int b, int c, int d)
{
    x[d] = rotate(x[d] ^ (x[a] += x[b]), 16);
    x[b] = rotate(x[b] ^ (x[c] += x[d]), 12);
    x[d] = rotate(x[d] ^ (x[a] += x[b]), 8);
    x[b] = rotate(x[b] ^ (x[c] += x[d]), 7);
}

static void next_block(__u32 *x)
{
    __u32 start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574, [12] = counter++};
    for (int i = 0; i < 8; i++)
        start[4 + i] = key[i];
    for (int i = 0; i < 3; i++)
        start[13 + i] = nonce[i];
    for (int i = 0; i < 16; i++)
        x[i] = start[i];
    /* Even rounds mix the columns, and odd ones the diagonals. */
    for (int round = 0; round < 20; round++)
        for (int i = 0, skew = round & 1; i < 4; i++)
            quarter_round(x, i, 4 + ((i + skew) & 3), 8 + ((i + 2 * skew) & 3),
                          12 + ((i + 3 * skew) & 3));
    for (int i = 0; i < 16; i++)
        x[i] += start[i];
}

SEC("executable")
__u64 chacha20(struct executable_md *ctx)
{
    __u32 stream[16];
    __u64 size = ctx->data_end - ctx->data;
    for (__u64 at = 0; at < size; at++) {
        if (at % 64 == 0)
            next_block(stream);
        ctx->data[at] ^= ((char *)stream)[at % 64];
    }
    return size;
}
