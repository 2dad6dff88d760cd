/* The box: all the memory that an extension can reach, named by its base address.
 *
 * The reservation is twice the 4 GiB that a program can name, so that any 32-bit offset plus any
 * 32-bit length stays inside it. Code that only goes through ub_at therefore needs no check:
 * a bad access meets an unmapped page, and the run ends in a fault. */
#pragma once

#include "port.h"

struct ub_text;

/* Isolated code cannot reach the runtime's stack. Its own ends this far below the base, where no
 * offset leads, and has room for a signal's frame too. */
enum { UB_ISOLATED_STACK_END = 3 << 19, UB_ISOLATED_STACK_SIZE = 64 << 10 };

/* A box outlives the programs that are replaced in it, and a pipeline's elements share one. So it
 * counts its users, and those of each area. */
struct ub_box {
    uint8_t *base;
    bool exposed; /* to code that the hardware isolates */
    uint32_t users;
    uint32_t area_count;
    uint32_t most_areas;
    struct ub_area {
        uint32_t offset, size, users;
    } areas[]; /* by offset */
};

/* With a stack, a context and room for one packet. Returns NULL if there is no memory. */
struct ub_box *ub_box_create(uint32_t most_areas);
struct ub_box *ub_box_create_exposed(uint32_t most_areas);
/* Gives up one use of it. It may be NULL. */
void ub_box_leave(struct ub_box *box);

/* Returns the offset of a new, zeroed area with one user, or 0. The words are for the error. */
uint32_t ub_area_take(struct ub_box *box, uint64_t size, const char *kind, const char *what,
                      struct ub_text *error);
void ub_area_share(struct ub_box *box, uint32_t offset);
/* Gives up one use of it. The offset may be 0. */
void ub_area_leave(struct ub_box *box, uint32_t offset);
bool ub_area_seal(struct ub_box *box, uint32_t offset);

/* Whether an address lies in the box or in its guard zones. */
bool ub_box_covers(const uint8_t *box, uintptr_t address);

static inline uint8_t *ub_at(uint8_t *box, uint32_t offset)
{
    /* Hides the offset from the optimiser, which would otherwise fold away its zero extension
     * wherever a branch seems to make that redundant. */
    __asm__ volatile("" : "+r"(offset));
    return box + offset;
}

/* A program may leave any offset in a map's bookkeeping, so nothing in a box is known aligned. */
typedef uint32_t ub_box_u32 __attribute__((aligned(1), may_alias));
typedef uint64_t ub_box_u64 __attribute__((aligned(1), may_alias));

static inline ub_box_u32 *ub_word(uint8_t *box, uint32_t offset)
{
    return (ub_box_u32 *)ub_at(box, offset);
}

/* Faults now if any of these bytes cannot be read. */
static inline void ub_touch(uint8_t *box, uint32_t offset, uint32_t size)
{
    const volatile uint8_t *start = ub_at(box, offset);
    for (uint64_t at = 0; at < size; at += UNIBPF_PAGE)
        (void)start[at];
    if (size)
        (void)start[size - 1];
}
