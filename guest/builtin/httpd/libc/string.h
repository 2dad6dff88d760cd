/* What lwIP names of a C library. The host's headers serve only the host's architecture. */
#pragma once

#include "memory.h"

size_t strlen(const char *text);
int strncmp(const char *left, const char *right, size_t size);
int strcmp(const char *left, const char *right);
char *strchr(const char *text, int wanted);
char *strstr(const char *text, const char *wanted);
/* Only in code that the linker drops. */
int atoi(const char *text);
