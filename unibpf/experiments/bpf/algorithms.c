/* Algorithms of HIVE's complexity table, as ordinary C with no thought for a verifier.
 * Each takes the packet as its input, and leaves its answer in `result`. */
#include <unibpf/bpf.h>

#define ROUTINE(name)                                                                              \
    static __always_inline void name##_of(const __u8 *data, __u64 size);                           \
    SEC("xdp") int name(struct xdp_md *ctx)                                                        \
    {                                                                                              \
        const __u8 *data = (__u8 *)(long)ctx->data;                                                \
        name##_of(data, (__u8 *)(long)ctx->data_end - data);                                       \
        return XDP_PASS;                                                                           \
    }                                                                                              \
    static __always_inline void name##_of(const __u8 *data, __u64 size)

#define ROTATE32(value, left) __builtin_rotateleft32(value, left)
#define ROTATE64(value, left) __builtin_rotateleft64(value, left)

__u64 result;

/* With these coefficients, at 31. */
ROUTINE(polynomial)
{
    __u64 sum = 0;
    while (size--)
        sum = (sum * 31 + *data++) % 1000003;
    result = sum;
}

ROUTINE(crc_ccitt)
{
    __u16 crc = 0;
    while (size--) {
        crc ^= *data++ << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1;
    }
    result = crc;
}

static __u8 permutation[256];

static __always_inline void exchange(__u8 i, __u8 j)
{
    __u8 held = permutation[i];
    permutation[i] = permutation[j];
    permutation[j] = held;
}

/* The key is the first 16 bytes, and the answer the last 8 of as long a stream as the packet. */
ROUTINE(arc4)
{
    __u8 j = 0;
    for (int i = 0; i < 256; i++)
        permutation[i] = i;
    for (int i = 0; i < 256; i++) {
        j += permutation[i] + data[i % 16];
        exchange(i, j);
    }
    j = 0;
    for (__u8 i = 1; size--; i++) {
        j += permutation[i];
        exchange(i, j);
        result = result >> 8 | (__u64)permutation[(__u8)(permutation[i] + permutation[j])] << 56;
    }
}

/* How many lie below the packet's size. */
ROUTINE(prime_numbers)
{
    __u64 count = 0;
    for (__u32 number = 2; number < size; number++) {
        __u32 divisor = 2;
        while (divisor * divisor <= number && number % divisor)
            divisor++;
        count += divisor * divisor > number;
    }
    result = count;
}

static __u64 lanes[25];

static __always_inline void keccak(void)
{
    __u8 feedback = 1;
    for (int round = 0; round < 24; round++) {
        __u64 row[5];
        for (int x = 0; x < 5; x++)
            row[x] = lanes[x] ^ lanes[x + 5] ^ lanes[x + 10] ^ lanes[x + 15] ^ lanes[x + 20];
        for (__u32 at = 0; at < 25; at++)
            lanes[at] ^= row[(at + 4) % 5] ^ ROTATE64(row[(at + 1) % 5], 1);
        __u64 moving = lanes[1];
        for (__u32 step = 1, x = 1, y = 0; step <= 24; step++) {
            __u32 next = (2 * x + 3 * y) % 5;
            x = y;
            y = next;
            __u64 displaced = lanes[x + 5 * y];
            lanes[x + 5 * y] = ROTATE64(moving, step * (step + 1) / 2 % 64);
            moving = displaced;
        }
        for (int y = 0; y < 25; y += 5) {
            for (int x = 0; x < 5; x++)
                row[x] = lanes[y + x];
            for (__u32 x = 0; x < 5; x++)
                lanes[y + x] ^= ~row[(x + 1) % 5] & row[(x + 2) % 5];
        }
        for (int bit = 0; bit < 7; bit++) {
            lanes[0] ^= (__u64)(feedback & 1) << ((1 << bit) - 1);
            feedback = feedback << 1 ^ (feedback >> 7) * 0x71;
        }
    }
}

/* The first 8 bytes of SHA3-256. */
ROUTINE(sha3)
{
    enum { RATE = 136 };
    __u8 *state = (__u8 *)lanes;
    __builtin_memset(lanes, 0, sizeof(lanes));
    for (__u64 at = 0; at <= size; at++) {
        state[at % RATE] ^= at < size ? data[at] : 0x06;
        state[RATE - 1] ^= at < size ? 0 : 0x80;
        if (at == size || at % RATE == RATE - 1)
            keccak();
    }
    result = lanes[0];
}

static __always_inline void quarter_round(__u32 *x, int a, int b, int c, int d)
{
    x[d] = ROTATE32(x[d] ^ (x[a] += x[b]), 16);
    x[b] = ROTATE32(x[b] ^ (x[c] += x[d]), 12);
    x[d] = ROTATE32(x[d] ^ (x[a] += x[b]), 8);
    x[b] = ROTATE32(x[b] ^ (x[c] += x[d]), 7);
}

/* The key is the first 32 bytes. The answer is the sum of the encrypted 32-bit words. */
ROUTINE(chacha)
{
    const __u32 *words = (const __u32 *)data;
    __u32 start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    __builtin_memcpy(start + 4, words, 32);
    for (result = 0; size >= 64; size -= 64, start[12]++) {
        __u32 x[16];
        __builtin_memcpy(x, start, sizeof(x));
        for (int round = 0; round < 20; round++)
            for (int a = 0, skew = round % 2; a < 4; a++)
                quarter_round(x, a, 4 + (a + skew) % 4, 8 + (a + 2 * skew) % 4,
                              12 + (a + 3 * skew) % 4);
        for (int at = 0; at < 16; at++)
            result += *words++ ^ (x[at] + start[at]);
    }
}

/* The host sets them: the fractions of the square roots of 8 primes, and of the cube roots of 64.
 */
const volatile __u32 square_roots[8];
const volatile __u32 cube_roots[64];
static __u32 schedule[64];

static __always_inline void compress(__u32 *hash)
{
    __u32 v[8];
    for (int at = 16; at < 64; at++) {
        __u32 early = schedule[at - 15];
        __u32 late = schedule[at - 2];
        schedule[at] = schedule[at - 16] + schedule[at - 7] +
                       (ROTATE32(early, 25) ^ ROTATE32(early, 14) ^ early >> 3) +
                       (ROTATE32(late, 15) ^ ROTATE32(late, 13) ^ late >> 10);
    }
    __builtin_memcpy(v, hash, sizeof(v));
    for (int at = 0; at < 64; at++) {
        __u32 first = v[7] + (ROTATE32(v[4], 26) ^ ROTATE32(v[4], 21) ^ ROTATE32(v[4], 7)) +
                      ((v[4] & v[5]) ^ (~v[4] & v[6])) + cube_roots[at] + schedule[at];
        __u32 second = (ROTATE32(v[0], 30) ^ ROTATE32(v[0], 19) ^ ROTATE32(v[0], 10)) +
                       ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        for (int word = 7; word > 0; word--)
            v[word] = v[word - 1];
        v[4] += first;
        v[0] = first + second;
    }
    for (int word = 0; word < 8; word++)
        hash[word] += v[word];
}

/* Its first 8 bytes. */
ROUTINE(sha256)
{
    __u32 hash[8];
    __u64 padded = (size + 8) / 64 * 64 + 64;
    for (int word = 0; word < 8; word++)
        hash[word] = square_roots[word];
    for (__u64 at = 0; at < padded; at++) {
        __u64 left = padded - 1 - at;
        __u8 byte = at < size ? data[at] : at == size ? 0x80 : left < 8 ? size * 8 >> 8 * left : 0;
        schedule[at / 4 % 16] = schedule[at / 4 % 16] << 8 | byte;
        if (at % 64 == 63)
            compress(hash);
    }
    result = __builtin_bswap64((__u64)hash[0] << 32 | hash[1]);
}
