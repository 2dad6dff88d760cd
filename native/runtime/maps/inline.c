/* Built to LLVM bitcode, not into the runtime. The native engine calls `lookup_TYPE`, named as in
 * the spec, with constant sizes, and LLVM specialises it. Other types go through the helper. */

/* A function that was left as a call would keep this file's flags, not the program's. */
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)

#include "abi.h"
#include "array.h"
#include "hash.h"

#define INLINE_LOOKUP(type, lookup)                                                                \
    uint32_t lookup_##type(uint8_t *box, uint32_t entry_offset, uint32_t key_size,                 \
                           uint32_t value_size, uint32_t max_entries, const uint64_t *key)         \
    {                                                                                              \
        const struct ub_table_entry *entry = (const void *)ub_at(box, entry_offset);               \
        struct ub_layout map = {                                                                   \
            box, entry->offset, key_size, value_size, max_entries, entry->seed};                   \
        return lookup(&map, key);                                                                  \
    }

INLINE_LOOKUP(array, ub_array_lookup)
INLINE_LOOKUP(percpu_array, ub_array_lookup)
INLINE_LOOKUP(hash, ub_hash_lookup)
INLINE_LOOKUP(percpu_hash, ub_hash_lookup)
INLINE_LOOKUP(lru_hash, ub_lru_lookup)
INLINE_LOOKUP(lru_percpu_hash, ub_lru_lookup)

#pragma clang attribute pop
