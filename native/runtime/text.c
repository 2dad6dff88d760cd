#include "text.h"

#include "memory.h"

void ub_write(struct ub_text *text, const void *bytes, size_t size)
{
    size = ub_min(size, text->size - text->used);
    if (size) /* with none, either pointer may be NULL */
        memcpy(text->start + text->used, bytes, size);
    text->used += size;
}

/* Eight values below 16, as their digits. */
static uint64_t hex_digits(uint64_t values)
{
    return values + UB_EACH_BYTE('0') +
           ('a' - '9' - 1) * ((values + UB_EACH_BYTE(6)) >> 4 & UB_EACH_BYTE(1));
}

static uint64_t encode_four(uint64_t bytes)
{
    bytes = (bytes | bytes << 16) & 0x0000ffff0000ffff;
    bytes = (bytes | bytes << 8) & 0x00ff00ff00ff00ff;
    return hex_digits((bytes >> 4 | bytes << 8) & UB_EACH_BYTE(15));
}

void ub_write_hex(struct ub_text *text, const void *bytes, size_t size)
{
    const uint8_t *from = bytes;
    size = ub_min(size, (text->size - text->used) / 2);
    if (!size)
        return;
    char *to = text->start + text->used;
    size_t at = 0;
    for (uint32_t four = 0; at + 4 <= size; at += 4) {
        memcpy(&four, from + at, 4);
        memcpy(to + 2 * at, &(uint64_t){encode_four(four)}, 8);
    }
    for (; at < size; at++)
        memcpy(to + 2 * at, &(uint64_t){encode_four(from[at])}, 2);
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
    while (end - stop >= 8 && !((ub_eight_bytes(stop) - UB_EACH_BYTE('!')) & UB_EACH_BYTE(0x80)))
        stop += 8;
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

/* They are digits if writing their values again, in either case, gives the same. */
static uint32_t decode_eight(uint64_t digits, uint64_t *wrong)
{
    uint64_t letters = digits >> 6 & UB_EACH_BYTE(1);
    uint64_t values = ((digits & UB_EACH_BYTE(15)) + 9 * letters) & UB_EACH_BYTE(15);
    *wrong |= hex_digits(values) ^ (digits | letters << 5);
    values = (values << 4 | values >> 8) & 0x00ff00ff00ff00ff;
    values = (values | values >> 8) & 0x0000ffff0000ffff;
    return values | values >> 16;
}

bool ub_parse_hex(struct ub_span word, uint8_t *bytes)
{
    uint64_t wrong = word.size % 2;
    size_t at = 0;
    for (; at + 4 <= word.size / 2; at += 4)
        memcpy(bytes + at, &(uint32_t){decode_eight(ub_eight_bytes(word.start + 2 * at), &wrong)},
               4);
    for (; at < word.size / 2; at++) {
        uint64_t digits = UB_EACH_BYTE('0');
        memcpy(&digits, word.start + 2 * at, 2);
        bytes[at] = decode_eight(digits, &wrong);
    }
    return !wrong;
}
