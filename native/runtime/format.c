/* One printf for the runtime's messages and for programs' bpf_trace_printk.
 *
 * A program's format, strings and message lie in its box. All goes a byte at a time, so that a
 * mispredicted path reads nothing else. */
#include "speculation.h"
#include "text.h"

struct field {
    bool left;
    bool zeros;
    char positive; /* what stands before a signed number that is not negative, or 0 */
    size_t width;
};

static void put(struct ub_text *text, uint8_t character)
{
    if (text->used < text->size)
        text->start[text->used++] = (char)character;
}

/* Hidden, or the optimiser makes a table of jumps, which a mispredicted path would overrun. */
static bool take(struct ub_span *format, uint8_t character)
{
    if (!format->size || ub_hide(*format->start) != character)
        return false;
    format->start++;
    format->size--;
    return true;
}

static void write_field(struct ub_text *text, struct field field, char sign, struct ub_span body)
{
    size_t padding = field.width - ub_min(field.width, (sign != 0) + body.size);
    for (; padding && !field.left && !field.zeros; padding--)
        put(text, ' ');
    if (sign)
        put(text, sign);
    for (; padding && !field.left; padding--)
        put(text, '0');
    for (size_t i = 0; i < body.size; i++)
        put(text, body.start[ub_clamp(i, body.size)]);
    for (; padding; padding--)
        put(text, ' ');
}

static void write_number(struct ub_text *text, struct field field, char sign, uint64_t value,
                         uint8_t conversion)
{
    char ten = conversion == 'X' ? 'A' : 'a';
    unsigned base = conversion == 'u' ? 10 : 16;
    uint8_t digits[20];
    size_t first = sizeof(digits);
    do {
        uint8_t digit = value % base;
        first = ub_clamp(first - 1, sizeof(digits));
        digits[first] = digit < 10 ? '0' + digit : ten + digit - 10;
        value /= base;
    } while (value);
    write_field(text, field, sign, (struct ub_span){digits + first, sizeof(digits) - first});
}

static struct field take_field(struct ub_span *format)
{
    struct field field = {0};
    for (;;) {
        if (take(format, '-'))
            field.left = true;
        else if (take(format, '0'))
            field.zeros = true;
        else if (take(format, '+'))
            field.positive = '+';
        else if (take(format, ' '))
            field.positive = ' ';
        else
            break;
    }
    for (; format->size && *format->start >= '0' && *format->start <= '9'; format->size--)
        field.width = ub_min(field.width * 10 + (*format->start++ - '0'), 1024);
    return field;
}

/* %pI4 or %pI6. With the i in lower case, the first is padded and the second has no colons. */
static bool write_address(struct ub_text *text, struct ub_span *format, const uint8_t *address)
{
    bool lower = format->start[-1] == 'i';
    if (take(format, '4')) {
        for (size_t i = 0; i < 4; i++) {
            if (i)
                put(text, '.');
            write_number(text, (struct field){.zeros = true, .width = lower ? 3 : 0}, 0, address[i],
                         'u');
        }
        return true;
    }
    if (!take(format, '6'))
        return false;
    for (size_t i = 0; i < 16; i++) {
        if (i && i % 2 == 0 && !lower)
            put(text, ':');
        write_number(text, (struct field){.zeros = true, .width = 2}, 0, address[i], 'x');
    }
    return true;
}

/* As in Linux, %pM is refused. */
static bool write_pointer(struct ub_text *text, struct ub_span *format,
                          struct ub_arguments *arguments, uint64_t pointer)
{
    if (arguments->memory && (take(format, 'I') || take(format, 'i')))
        return write_address(text, format, arguments->memory(arguments, pointer));
    bool plain = take(format, 'x') || take(format, 'K');
    if (!plain && format->size && (uint8_t)((*format->start | ' ') - 'a') < 26)
        return false;
    write_number(text, (struct field){.zeros = true, .width = 16}, 0, pointer, 'x');
    return true;
}

static bool write_conversion(struct ub_text *text, struct ub_span *format,
                             struct ub_arguments *arguments)
{
    struct field field = take_field(format);
    bool wide = take(format, 'l');
    wide |= take(format, wide ? 'l' : 'z');

    bool is_signed = take(format, 'd') || take(format, 'i');
    uint64_t value = 0;
    if (!format->size && !is_signed)
        return false;
    bool is_pointer = !is_signed && (*format->start == 's' || *format->start == 'p');
    if (!arguments->next(arguments, wide || is_pointer, &value))
        return false;
    int64_t number = wide ? (int64_t)value : (int32_t)value;
    if (is_signed) {
        write_number(text, field, (char)(number < 0 ? '-' : field.positive),
                     number < 0 ? -(uint64_t)number : (uint64_t)number, 'u');
    } else if (take(format, 'u') || take(format, 'x') || take(format, 'X')) {
        write_number(text, field, 0, wide ? value : (uint32_t)value, format->start[-1]);
    } else if (take(format, 'c')) {
        write_field(text, field, 0, (struct ub_span){&(uint8_t){value}, 1});
    } else if (take(format, 's')) {
        field.zeros = false;
        write_field(text, field, 0, arguments->string(arguments, value));
    } else {
        return take(format, 'p') && write_pointer(text, format, arguments, value);
    }
    return true;
}

bool ub_format(struct ub_text *text, struct ub_span format, struct ub_arguments *arguments)
{
    while (format.size) {
        uint8_t character = *format.start++;
        format.size--;
        if (character != '%' || take(&format, '%'))
            put(text, character);
        else if (!write_conversion(text, &format, arguments))
            return false;
    }
    return true;
}

struct c_arguments {
    struct ub_arguments base;
    va_list list;
};

/* These two share their call sites with a program's, so they may be mispredicted for those. */
static bool next_c_argument(struct ub_arguments *self, bool wide, uint64_t *value)
{
    ub_fence();
    va_list *list = &((struct c_arguments *)self)->list;
    *value = wide ? va_arg(*list, uint64_t) : va_arg(*list, unsigned);
    return true;
}

static struct ub_span c_string(struct ub_arguments *self, uint64_t pointer)
{
    ub_fence();
    return ub_string((const void *)pointer, SIZE_MAX);
}

void ub_vprint(struct ub_text *text, const char *format, va_list arguments)
{
    struct c_arguments source = {.base = {.next = next_c_argument, .string = c_string}};
    va_copy(source.list, arguments);
    ub_format(text, ub_string(format, SIZE_MAX), &source.base);
    va_end(source.list);
}

void ub_print(struct ub_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ub_vprint(text, format, arguments);
    va_end(arguments);
}

bool ub_fail(struct ub_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ub_vprint(text, format, arguments);
    va_end(arguments);
    return false;
}
