#include "text.h"

#include "memory.h"

void ub_write(struct ub_text *text, const void *bytes, size_t size)
{
    size = ub_min(size, text->size - text->used);
    memcpy(text->start + text->used, bytes, size);
    text->used += size;
}

static char hex_digit(uint8_t value)
{
    return (char)(value + (value < 10 ? '0' : 'a' - 10));
}

void ub_write_hex(struct ub_text *text, const void *bytes, size_t size)
{
    const uint8_t *from = bytes;
    char *to = text->start + text->used;
    size = ub_min(size, (text->size - text->used) / 2);
    for (size_t i = 0; i < size; i++) {
        to[2 * i] = hex_digit(from[i] >> 4);
        to[2 * i + 1] = hex_digit(from[i] & 15);
    }
    text->used += 2 * size;
}

struct ub_span ub_string(const void *start, size_t limit)
{
    struct ub_span span = {start, 0};
    while (span.size < limit && span.start[span.size])
        span.size++;
    return span;
}

bool ub_equal(struct ub_span a, struct ub_span b)
{
    return a.size == b.size && memcmp(a.start, b.start, a.size) == 0;
}

bool ub_is(struct ub_span span, const char *string)
{
    return ub_equal(span, ub_string(string, SIZE_MAX));
}

bool ub_is_name(const char *string)
{
    struct ub_span name = ub_string(string ? string : "", 64);
    for (size_t i = 0; i < name.size; i++) {
        uint8_t character = name.start[i];
        if (character != '_' && (uint8_t)(character - '0') > 9 &&
            (uint8_t)((character | 0x20) - 'a') > 25)
            return false;
    }
    return name.size > 0 && name.size < 64;
}

bool ub_take_prefix(struct ub_span *span, const char *prefix)
{
    size_t size = ub_string(prefix, SIZE_MAX).size;
    if (span->size < size || memcmp(span->start, prefix, size) != 0)
        return false;
    span->start += size;
    span->size -= size;
    return true;
}

struct ub_span ub_take_word(struct ub_span *line)
{
    const uint8_t *end = line->start + line->size;
    const uint8_t *start = line->start;
    while (start < end && *start == ' ')
        start++;
    const uint8_t *stop = start;
    while (stop < end && *stop != ' ')
        stop++;
    *line = (struct ub_span){stop, end - stop};
    return (struct ub_span){start, stop - start};
}

bool ub_parse_decimal(struct ub_span word, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < word.size; i++) {
        uint8_t digit = word.start[i] - '0';
        if (digit > 9 || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, digit, value))
            return false;
    }
    return word.size > 0;
}

/* Returns a value above 15 for anything but a hex digit. */
static uint8_t hex_value(uint8_t character)
{
    uint8_t digit = character - '0';
    uint8_t letter = (character | 0x20) - 'a';
    if (digit < 10)
        return digit;
    return letter < 6 ? letter + 10 : 0xff;
}

bool ub_parse_hex(struct ub_span word, uint8_t *bytes)
{
    uint8_t seen = 0;
    for (size_t i = 0; i < word.size / 2; i++) {
        uint8_t high = hex_value(word.start[2 * i]);
        uint8_t low = hex_value(word.start[2 * i + 1]);
        seen |= high | low;
        bytes[i] = high << 4 | low;
    }
    return seen < 16 && word.size % 2 == 0;
}
