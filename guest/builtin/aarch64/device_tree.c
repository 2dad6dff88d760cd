#include "device_tree.h"

#include "memory.h"

enum { STRUCTURE_OFFSET = 2, STRINGS_OFFSET = 3 }; /* words of the header */
enum { BEGIN_NODE = 1, PROPERTY = 3, END = 9 };

struct ub_span device_tree_find(const void *tree, const char *node, const char *property)
{
    const uint32_t *header = tree;
    const uint32_t *word = header + __builtin_bswap32(header[STRUCTURE_OFFSET]) / 4;
    const char *strings = (const char *)tree + __builtin_bswap32(header[STRINGS_OFFSET]);
    bool inside = false;
    for (uint32_t token = 0; token != END;) {
        token = __builtin_bswap32(*word++);
        if (token == BEGIN_NODE) {
            struct ub_span name = ub_string((const char *)word, SIZE_MAX);
            word += name.size / 4 + 1;
            inside = ub_take_prefix(&name, node);
        } else if (token == PROPERTY) {
            struct ub_span value = {(const uint8_t *)&word[2], __builtin_bswap32(word[0])};
            if (inside &&
                ub_is(ub_string(strings + __builtin_bswap32(word[1]), SIZE_MAX), property))
                return value;
            word += 2 + ub_round_up(value.size, 4) / 4;
        }
    }
    return (struct ub_span){0};
}
