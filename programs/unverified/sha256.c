/* Leaves the SHA-256 of its data in `digest`, as FIPS 180-4 defines it. */
#include <unibpf/bpf.h>

__u8 digest[32];

/* The fractions of the square roots of the first 8 primes, and of the cube roots of the first 64.
 */
static const __u32 first_state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                     0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
static const __u32 constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static __u32 rotate(__u32 word, int bits)
{
    return word >> bits | word << (32 - bits);
}

/* `w` holds the block, and then the latest 16 words of its schedule. */
static __attribute__((noinline)) void compress(__u32 *state, __u32 *w)
{
    __u32 v[8];
    for (int i = 0; i < 8; i++)
        v[i] = state[i];
    for (__u32 t = 0; t < 64; t++) {
        if (t >= 16) {
            __u32 x = w[(t - 15) % 16], y = w[(t - 2) % 16];
            w[t % 16] += (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) + w[(t - 7) % 16] +
                         (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
        }
        __u32 a = v[0], e = v[4];
        __u32 sum = v[7] + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
                    ((e & v[5]) ^ (~e & v[6])) + constants[t] + w[t % 16];
        __u32 majority = (a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]);
        for (int i = 7; i > 0; i--)
            v[i] = v[i - 1];
        v[4] += sum;
        v[0] = sum + (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority;
    }
    for (int i = 0; i < 8; i++)
        state[i] += v[i];
}

/* The data is followed by a one bit, zeros, and its length in bits. */
static __u8 padded_byte(const char *data, __u64 size, __u64 padded_size, __u64 at)
{
    if (at < size)
        return data[at];
    if (at == size)
        return 0x80;
    return at < padded_size - 8 ? 0 : 8 * size >> 8 * (padded_size - 1 - at);
}

SEC("executable")
__u64 sha256(struct executable_md *ctx)
{
    __u32 state[8], block[16] = {0};
    __u64 size = ctx->data_end - ctx->data;
    __u64 padded_size = (size + 8) / 64 * 64 + 64;
    for (int i = 0; i < 8; i++)
        state[i] = first_state[i];
    for (__u64 at = 0; at < padded_size; at++) {
        __u32 *word = &block[at / 4 % 16];
        *word = *word << 8 | padded_byte(ctx->data, size, padded_size, at);
        if (at % 64 == 63)
            compress(state, block);
    }
    for (__u32 i = 0; i < 32; i++)
        digest[i] = state[i / 4] >> (24 - i % 4 * 8);
    return size;
}
