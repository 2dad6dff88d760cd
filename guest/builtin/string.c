/* The four functions that a freestanding compiler may call. They move a word at a time, which is
 * also the fastest way under emulation. */
#include <stddef.h>
#include <stdint.h>

typedef uint64_t word __attribute__((aligned(1), may_alias));

void *memmove(void *to, const void *from, size_t size)
{
    uint8_t *target = to;
    const uint8_t *source = from;
    if ((uintptr_t)target - (uintptr_t)source >= size) {
        for (; size >= 8; size -= 8, target += 8, source += 8)
            *(word *)target = *(const word *)source;
        while (size--)
            *target++ = *source++;
    } else {
        while (size--)
            target[size] = source[size];
    }
    return to;
}

void *memcpy(void *to, const void *from, size_t size) __attribute__((alias("memmove")));

void *memset(void *to, int byte, size_t size)
{
    uint8_t *target = to;
    for (; size >= 8; size -= 8, target += 8)
        *(word *)target = (uint8_t)byte * 0x0101010101010101U;
    while (size--)
        *target++ = byte;
    return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
    const uint8_t *a = left;
    const uint8_t *b = right;
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}
