/* Finds the longest prefix that an IP address has, in a trie that unibpf/net/prefixes.py has built.
 * That takes at most eight steps, however many prefixes there are. */
#pragma once

#include "element.h"

/* The low bits of an entry say how many bits of the address choose among its children, and the rest
 * where those start. An entry without children has the number of its value there, or 0 for none. */
enum { UB_STRIDE_BITS = 4, UB_STRIDE_MASK = (1 << UB_STRIDE_BITS) - 1 };

struct ub_prefixes {
    const uint32_t *entries;
    const uint64_t *values;
};

/* The `start` of a class whose state is one of these. */
static inline bool ub_start_prefixes(struct ub_element *element, struct ub_text *error)
{
    struct ub_span trie = ub_setting(element, "TRIE");
    struct ub_span values = ub_setting(element, "VALUES");
    const uint32_t *entries = (const uint32_t *)trie.start;
    size_t count = trie.size / sizeof(*entries);
    bool sound = count;
    for (size_t i = 0; i < count; i++) {
        uint32_t stride = entries[i] & UB_STRIDE_MASK;
        uint32_t target = entries[i] >> UB_STRIDE_BITS;
        sound &= stride ? target > i && target + (1U << stride) <= count
                        : target <= values.size / sizeof(uint64_t);
    }
    *(struct ub_prefixes *)element->state =
        (struct ub_prefixes){entries, (const uint64_t *)values.start};
    return sound || ub_fail(error, "its table of prefixes is malformed");
}

/* The eight bytes that go with the prefix, or NULL. */
static inline const void *ub_longest_prefix(const struct ub_prefixes *prefixes, uint32_t address)
{
    uint64_t bits = __builtin_bswap32(address);
    uint32_t entry = prefixes->entries[0];
    while (entry & UB_STRIDE_MASK) {
        bits = (uint64_t)(uint32_t)bits << (entry & UB_STRIDE_MASK);
        entry = prefixes->entries[(entry >> UB_STRIDE_BITS) + (bits >> 32)];
    }
    return entry ? &prefixes->values[(entry >> UB_STRIDE_BITS) - 1] : NULL;
}
