/* The program for many rules. index.py gives the sizes and the tables, and explains them. */
#include <unibpf/contexts.h>

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE static inline __attribute__((always_inline))
/* Keeps clang from removing or moving a check that the verifier needs. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

enum { MISSING = 256, LONGEST_PACKET = 65534 };

struct place {
    u32 transport; /* 1 if the offset counts from the end of the IP header */
    u32 offset;
};

struct step {
    struct place place;
    u32 size;
    u32 mask, low, span; /* for the four bytes from there, in network order */
    u32 yes, no;
};

const volatile struct place columns[COLUMNS];
const volatile u64 rows[COLUMNS][MISSING + 1][WORDS];
const volatile u32 starts[WORDS * 64]; /* of the rule that each outline belongs to */
const volatile struct step steps[STEPS];

struct packet {
    const u8 *data, *end;
    u32 header_size;
};

INLINE u64 offset_of(struct packet packet, const volatile struct place *place)
{
    return place->offset + (-place->transport & packet.header_size);
}

INLINE u64 byte_at(struct packet packet, u64 offset)
{
    OPAQUE(offset);
    if (offset >= LONGEST_PACKET)
        return MISSING;
    const u8 *at = packet.data + offset;
    return at + 1 > packet.end ? MISSING : *at;
}

INLINE int holds(struct packet packet, const volatile struct step *step)
{
    u64 offset = offset_of(packet, &step->place);
    u32 word = 0;
    OPAQUE(offset);
    if (offset < LONGEST_PACKET && packet.data + offset + 4 <= packet.end) {
        word = __builtin_bswap32(*(const u32 *)(packet.data + offset));
    } else {
        if (byte_at(packet, offset + step->size - 1) == MISSING)
            return 0;
#pragma unroll
        for (int i = 0; i < 3; i++)
            word |= (u32)(u8)byte_at(packet, offset + i) << (24 - 8 * i);
    }
    return (word & step->mask) - step->low <= step->span;
}

INLINE u64 follow(struct packet packet, u64 target)
{
    for (;;) {
        OPAQUE(target);
        if (target >= STEPS)
            return target;
        const volatile struct step *step = &steps[target];
        target = holds(packet, step) ? step->yes : step->no;
    }
}

/* The number of the lowest bit that is set, which BPF has no instruction for. */
INLINE u64 lowest(u64 bits)
{
    u64 below = (bits - 1) & ~bits;
    below -= below >> 1 & 0x5555555555555555;
    below = (below & 0x3333333333333333) + (below >> 2 & 0x3333333333333333);
    return ((below + (below >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

__attribute__((section("bpffilter"))) u32 rules(struct bpffilter_md *context)
{
    struct packet packet = {context->data, context->data_end};
    packet.header_size = (byte_at(packet, 0) & 15) * 4;

    const volatile u64 *chosen[COLUMNS];
#pragma unroll
    for (int i = 0; i < COLUMNS; i++)
        chosen[i] = rows[i][byte_at(packet, offset_of(packet, &columns[i]))];

    u64 tried = NO_MATCH;
    for (u64 word = 0;; word++) {
        OPAQUE(word);
        if (word >= WORDS)
            return NO_MATCH - RESULT;
        u64 candidates = -1;
#pragma unroll
        for (int i = 0; i < COLUMNS; i++)
            candidates &= chosen[i][word];
        for (; candidates; candidates &= candidates - 1) {
            u64 bit = lowest(candidates);
            OPAQUE(bit);
            u64 start = starts[word * 64 + (bit & 63)];
            if (start == tried)
                continue;
            u64 target = follow(packet, tried = start);
            if (target != NO_MATCH)
                return target - RESULT;
        }
    }
}
