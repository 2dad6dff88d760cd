#include "addresses.h"

#include "memory.h"

#define FIRST ((uintptr_t)1 << 40)
#define END ((uintptr_t)1 << 47)

/* The ranges in use, in order of address. */
static struct range {
    uintptr_t start;
    uintptr_t end;
} ranges[16384];
static size_t count;

void *addresses_take(size_t size)
{
    if (count == UB_COUNT(ranges) || size >= END)
        return NULL;
    size += UNIBPF_PAGE;
    uintptr_t start = FIRST;
    size_t i = 0;
    for (; i < count && ranges[i].start - start < size; i++)
        start = ranges[i].end;
    if (END - start < size)
        return NULL;
    memmove(&ranges[i + 1], &ranges[i], (count++ - i) * sizeof(ranges[0]));
    ranges[i] = (struct range){start, start + size};
    return (void *)start;
}

void addresses_give_back(void *start)
{
    size_t i = 0;
    while (ranges[i].start != (uintptr_t)start)
        i++;
    memmove(&ranges[i], &ranges[i + 1], (--count - i) * sizeof(ranges[0]));
}
