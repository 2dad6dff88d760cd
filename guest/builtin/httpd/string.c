/* The rest of the C library that lwIP calls. */
#include <string.h>

size_t strlen(const char *text)
{
    size_t size = 0;
    while (text[size])
        size++;
    return size;
}

int strncmp(const char *left, const char *right, size_t size)
{
    for (; size && *left && *left == *right; size--, right++)
        left++;
    return size ? (unsigned char)*left - (unsigned char)*right : 0;
}

int strcmp(const char *left, const char *right)
{
    return strncmp(left, right, (size_t)-1);
}

char *strchr(const char *text, int wanted)
{
    while (*text && *text != wanted)
        text++;
    return *text == wanted ? (char *)text : NULL;
}

char *strstr(const char *text, const char *wanted)
{
    for (size_t size = strlen(wanted); strncmp(text, wanted, size) != 0; text++)
        if (!*text)
            return NULL;
    return (char *)text;
}
