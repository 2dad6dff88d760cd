/* Memory of the runtime's own, outside every box. */
#pragma once

#include "port.h"

/* A freestanding compiler requires these four of any platform. */
void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *left, const void *right, size_t size);
/* A freestanding build does not otherwise inline the small ones. */
#define memcpy __builtin_memcpy
#define memset __builtin_memset

#define UB_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* For working on eight bytes at once, since the runtime has no vector registers. */
#define UB_EACH_BYTE(byte) ((byte) * (uint64_t)0x0101010101010101)

static inline uint64_t ub_eight_bytes(const void *start)
{
    uint64_t bytes = 0;
    memcpy(&bytes, start, sizeof(bytes));
    return bytes;
}

static inline uint64_t ub_round_up(uint64_t size, uint64_t power_of_two)
{
    return (size + power_of_two - 1) & ~(power_of_two - 1);
}

static inline uint64_t ub_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Spreads addresses over a table. */
static inline uint32_t ub_scatter(uintptr_t address, uint32_t power_of_two)
{
    return (address * 0x9e3779b97f4a7c15 >> 40) & (power_of_two - 1);
}

/* Returns zeroed memory, or NULL. An extension needs few blocks, so each gets whole pages. */
void *ub_allocate(size_t size);
void ub_free(void *block);
/* Makes a block executable, and no longer writable. */
bool ub_seal_code(void *block);
