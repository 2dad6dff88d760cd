/* The program for many rules. index.py gives the sizes and the tables, and explains them. */
#include <unibpf/contexts.h>

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define APART static __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
/* Keeps clang from removing a check that the verifier needs, or from reshaping the code. */
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

enum { MISSING = 256 };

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

struct shelf {
    u16 first, end; /* of its blocks */
};

struct block {
    u64 rows[COLUMNS][MISSING + 1][WORDS];
    u32 starts[WORDS][64]; /* the first step of each outline's rule */
};

const volatile struct place columns[COLUMNS];
const volatile struct shelf shelves[MISSING + 1];
const volatile struct block blocks[BLOCKS] __attribute__((aligned(64)));
const volatile struct step steps[STEPS];

struct packet {
    const u8 *data, *end;
    u32 header_size;
};

INLINE struct packet packet_of(const volatile struct bpffilter_md *context)
{
    const u8 *data = context->data, *end = context->data_end;
    return (struct packet){data, end, data + 1 > end ? 0 : (*data & 15) * 4};
}

INLINE const u8 *find(struct packet packet, const volatile struct place *place)
{
    return packet.data + (u16)(place->offset + (-place->transport & packet.header_size));
}

INLINE u32 byte_at(struct packet packet, const u8 *at)
{
    return at + 1 > packet.end ? MISSING : *at;
}

INLINE int holds(struct packet packet, const volatile struct step *step)
{
    const u8 *at = find(packet, &step->place);
    u32 word = 0;
    if (at + 4 <= packet.end) {
        word = __builtin_bswap32(*(const u32 *)at);
    } else {
        if (at + step->size % 8 > packet.end)
            return 0;
        for (int i = 0; i < 3; i++)
            word |= byte_at(packet, at + i) % MISSING << (24 - 8 * i);
    }
    return (word & step->mask) - step->low <= step->span;
}

/* The number of the lowest bit that is set, which BPF has no instruction for. */
INLINE u64 lowest(u64 bits)
{
    u64 below = (bits - 1) & ~bits;
    below -= below >> 1 & 0x5555555555555555;
    below = (below & 0x3333333333333333) + (below >> 2 & 0x3333333333333333);
    below = ((below + (below >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
    OPAQUE(below);
    return below & 63;
}

/* Sets a bit for each outline of the block that accepts these values. It is kept out of the
 * loop, each round of which is charged to the budget by its length. */
APART void sift(const volatile struct block *block, const volatile u16 *values, u64 *candidates)
{
    u64 bits[WORDS];
    for (int word = 0; word < WORDS; word++)
        bits[word] = -1;
#pragma unroll
    for (int column = 0; column < COLUMNS; column++) {
        const volatile u64 *row = block->rows[column][values[column]];
        for (int word = 0; word < WORDS; word++) {
            bits[word] &= row[word];
            OPAQUE(bits[word]);
        }
    }
    for (int word = 0; word < WORDS; word++)
        candidates[word] = bits[word];
}

/* A function of its own, so that the verifier takes no facts about the packet into the loop. */
APART void read_columns(struct bpffilter_md *context, volatile u16 *values)
{
    struct packet packet = packet_of(context);
#pragma unroll
    for (int column = 0; column < COLUMNS; column++)
        values[column] = byte_at(packet, find(packet, &columns[column]));
}

__attribute__((section("bpffilter"))) u32 rules(struct bpffilter_md *context)
{
    volatile u16 values[COLUMNS];
    read_columns(context, values);

    const volatile struct shelf *shelf = &shelves[values[KEY]];
    u64 next = shelf->first * WORDS, end = shelf->end * WORDS; /* in words of candidates */
    u64 candidates[WORDS] = {0}, bits = 0, target = NO_MATCH, tried = NO_MATCH;

    /* One loop goes over blocks, candidates and steps. Nested ones take seconds to verify. */
    for (;;) {
        OPAQUE(next);
        OPAQUE(bits);
        OPAQUE(target);
        if (target < STEPS) {
            const volatile struct step *step = &steps[target];
            target = holds(packet_of(context), step) ? step->yes : step->no;
        } else if (target != NO_MATCH || next >= BLOCKS * WORDS) {
            return target - RESULT;
        } else if (bits) {
            u64 start = blocks[next / WORDS].starts[next % WORDS][lowest(bits)];
            target = start == tried ? NO_MATCH : start; /* a rule may have several outlines */
            tried = start;
            bits &= bits - 1;
            next += !bits;
        } else if (next >= end) {
            return NO_MATCH - RESULT;
        } else {
            if (next % WORDS == 0)
                sift(&blocks[next / WORDS], values, candidates);
            bits = candidates[next % WORDS];
            next += !bits;
        }
    }
}
