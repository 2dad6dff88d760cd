/* Confinement on mispredicted paths. Any branch may go the wrong way, so none guards an access.
 *
 * Most code needs only ub_at, ub_move and ub_zero: in a box, a loop that runs on or a copy that
 * takes the wrong size ends in the guard zones. What touches other memory clamps each index. */
#pragma once

#include "abi.h"
#include "box.h"
#include "memory.h"

/* A page of the box for what a helper would otherwise keep on the runtime's stack, where a loop
 * that runs on would find the guest's addresses. A program can write it, and gains nothing. */
enum { UB_SCRATCH_VALUE = UB_SCRATCH + 1024, UB_SCRATCH_KEY = UB_SCRATCH + 2048 };

/* Nothing after this runs until every branch before it is decided. */
static inline void ub_fence(void)
{
#if defined(__x86_64__)
    __asm__ volatile("lfence" ::: "memory");
#else
    __asm__ volatile("dsb nsh; isb" ::: "memory");
#endif
}

/* `a < b ? below : otherwise`, which the compiler can neither turn into a branch nor fold away. */
static inline uint64_t ub_if_below(uint64_t a, uint64_t b, uint64_t below, uint64_t otherwise)
{
#if defined(__x86_64__)
    __asm__("cmp %2, %1; cmovae %3, %0" : "+r"(below) : "r"(a), "r"(b), "r"(otherwise) : "cc");
#else
    __asm__("cmp %1, %2; csel %0, %0, %3, lo; csdb"
            : "+r"(below)
            : "r"(a), "r"(b), "r"(otherwise)
            : "cc");
#endif
    return below;
}

/* The index, or 0 if it is not below `count`. */
static inline uint64_t ub_clamp(uint64_t index, uint64_t count)
{
    return ub_if_below(index, count, index, 0);
}

/* Keeps the optimiser from using what a branch seems to say about a number. */
static inline uint32_t ub_hide(uint32_t number)
{
    __asm__ volatile("" : "+r"(number));
    return number;
}

/* The platform's own memmove and memset are safe while both ends lie in a box and the size really
 * has 32 bits. */
static inline uint8_t *ub_move(uint8_t *box, uint32_t to, uint32_t from, uint32_t size)
{
    return memmove(ub_at(box, to), ub_at(box, from), ub_hide(size));
}

static inline uint8_t *ub_zero(uint8_t *box, uint32_t to, uint32_t size)
{
    return memset(ub_at(box, to), 0, ub_hide(size));
}
