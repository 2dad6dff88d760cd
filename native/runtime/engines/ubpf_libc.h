/* The part of a C library that uBPF names, on top of the runtime. The build points each system
 * header that uBPF includes at this file, so every port runs the same code. */
#pragma once

#include "memory.h"
#include "text.h"

#define assert(condition) ((condition) ? (void)0 : __builtin_trap())
#define abort __builtin_trap
#define free ub_free
#define malloc ub_allocate
#define calloc(count, size) ub_allocate((size_t)(count) * (size))
#define qsort ub_sort_words
#define vasprintf ub_allocate_print
#define fprintf ub_ignore_print

#define htole16(value) ((uint16_t)(value))
#define htole32(value) ((uint32_t)(value))
#define htole64(value) ((uint64_t)(value))
#define htobe16 __builtin_bswap16
#define htobe32 __builtin_bswap32
#define htobe64 __builtin_bswap64

typedef struct ub_no_file FILE;
#define stderr NULL

/* uBPF sorts only 32-bit numbers, upwards. */
void ub_sort_words(uint32_t *words, size_t count, size_t size,
                   int (*compare)(const void *, const void *));
int ub_allocate_print(char **result, const char *format, va_list arguments);
int ub_ignore_print(FILE *stream, const char *format, ...);

/* These are named only by features that the runtime leaves off. */
#define MAP_FAILED NULL
#define mmap(...) MAP_FAILED
#define munmap(...) (void)0
#define mprotect(...) (-1)
#define sysconf(...) (-1)
#define strcmp(...) (-1)
#define strerror(...) ""
#define srand(...) (void)0
#define rand(...) (__builtin_trap(), 0)
#define rand_r rand
#define getrandom rand
#define ssize_t intptr_t
