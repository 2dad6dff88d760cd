/* Bounded text: writing it, and reading words, numbers and hex from it. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Text being written. What does not fit is cut off. */
struct ub_text {
    char *start;
    size_t used;
    size_t size;
};

#define UB_TEXT(array) ((struct ub_text){.start = (array), .used = 0, .size = sizeof(array)})

/* Bytes that belong to someone else. */
struct ub_span {
    const uint8_t *start;
    size_t size;
};

/* Where ub_format takes its arguments from: a va_list, or a program's registers and box. */
struct ub_arguments {
    bool (*next)(struct ub_arguments *self, bool wide, uint64_t *value);
    struct ub_span (*string)(struct ub_arguments *self, uint64_t pointer);
    /* May be NULL, which rules out the conversions for IP addresses. */
    const uint8_t *(*memory)(struct ub_arguments *self, uint64_t pointer);
};

void ub_write(struct ub_text *text, const void *bytes, size_t size);
void ub_write_hex(struct ub_text *text, const void *bytes, size_t size);
/* Knows the conversions of Linux's bpf_trace_printk. Returns false on any other. */
bool ub_format(struct ub_text *text, struct ub_span format, struct ub_arguments *arguments);
void ub_vprint(struct ub_text *text, const char *format, va_list arguments);
__attribute__((format(printf, 2, 3))) void ub_print(struct ub_text *text, const char *format, ...);
/* Prints and returns false, for `return ub_fail(error, ...)`. */
__attribute__((format(printf, 2, 3))) bool ub_fail(struct ub_text *text, const char *format, ...);

/* The bytes before the first NUL, and at most `limit` of them. */
struct ub_span ub_string(const void *start, size_t limit);
bool ub_equal(struct ub_span a, struct ub_span b);
bool ub_is(struct ub_span span, const char *string);
/* Whether the spec can hold this name. It may be NULL. */
bool ub_is_name(const char *string);
#define UB_NAME_RULE "a name has from 1 to 63 letters, digits or underscores"
/* Removes `prefix` from the span if it starts with it. */
bool ub_take_prefix(struct ub_span *span, const char *prefix);
/* Removes and returns the next word, which is empty at the end. */
struct ub_span ub_take_word(struct ub_span *line);
bool ub_parse_decimal(struct ub_span word, uint64_t *value);
/* Fills `bytes` with word.size / 2 bytes. It may be the word's own memory. */
bool ub_parse_hex(struct ub_span word, uint8_t *bytes);
