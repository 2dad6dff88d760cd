/* A table from two 64-bit keys to a 64-bit value. It belongs to the guest.
 * It has a box of its own, in which no program runs, so that a mispredicted walk stays in it. */
#pragma once

#include "maps/map.h"

enum { UB_STORE_ENTRIES = 65536, UB_MAX_SYMBOLS = 1 << 20 };

struct ub_store {
    struct ub_map_definition definition;
    struct ub_map map;
    struct ub_box *box; /* or NULL */
};

/* Takes its memory, unless it has that already. Until then it is empty, and cannot be written. */
bool ub_store_open(struct ub_store *store, uint32_t entries, struct ub_text *error);
void ub_store_close(struct ub_store *store);

uint64_t ub_store_get(const struct ub_store *store, const uint64_t keys[2], uint64_t missing);
/* These return 0 or a negative error number. */
int ub_store_put(struct ub_store *store, const uint64_t keys[2], uint64_t value);
int ub_store_delete(struct ub_store *store, const uint64_t keys[2]);
