/* One printf for the runtime's messages and for programs' bpf_trace_printk. */
#include "memory.h"
#include "text.h"

struct field {
    bool left;
    bool zeros;
    const char *positive; /* what stands before a signed number that is not negative */
    size_t width;
};

static void write_field(struct ub_text *text, struct field field, const char *sign,
                        struct ub_span body)
{
    size_t sign_size = *sign != '\0';
    size_t padding = field.width - ub_min(field.width, sign_size + body.size);
    for (; padding && !field.left && !field.zeros; padding--)
        ub_write(text, " ", 1);
    ub_write(text, sign, sign_size);
    for (; padding && !field.left; padding--)
        ub_write(text, "0", 1);
    ub_write(text, body.start, body.size);
    for (; padding; padding--)
        ub_write(text, " ", 1);
}

static void write_number(struct ub_text *text, struct field field, const char *sign, uint64_t value,
                         uint8_t conversion)
{
    const char *symbols = conversion == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
    unsigned base = conversion == 'u' ? 10 : 16;
    uint8_t digits[20];
    size_t first = sizeof(digits);
    do {
        digits[--first] = symbols[value % base];
        value /= base;
    } while (value);
    write_field(text, field, sign, (struct ub_span){digits + first, sizeof(digits) - first});
}

static struct field take_field(struct ub_span *format)
{
    struct field field = {.positive = ""};
    for (;;) {
        if (ub_take_prefix(format, "-"))
            field.left = true;
        else if (ub_take_prefix(format, "0"))
            field.zeros = true;
        else if (ub_take_prefix(format, "+"))
            field.positive = "+";
        else if (ub_take_prefix(format, " "))
            field.positive = " ";
        else
            break;
    }
    for (; format->size && *format->start >= '0' && *format->start <= '9'; format->size--)
        field.width = ub_min(field.width * 10 + (*format->start++ - '0'), 1024);
    return field;
}

/* %p, or one of %pI4 and %pI6 with its variant in lower case. As in Linux, %pM is refused. */
static bool write_pointer(struct ub_text *text, struct ub_span *format,
                          struct ub_arguments *arguments, uint64_t pointer)
{
    bool readable = arguments->memory != NULL;
    if (readable && (ub_take_prefix(format, "I4") || ub_take_prefix(format, "i4"))) {
        const uint8_t *address = arguments->memory(arguments, pointer);
        bool padded = format->start[-2] == 'i';
        for (int i = 0; i < 4; i++) {
            ub_write(text, ".", i > 0);
            ub_print(text, padded ? "%03u" : "%u", address[i]);
        }
    } else if (readable && (ub_take_prefix(format, "I6") || ub_take_prefix(format, "i6"))) {
        const uint8_t *address = arguments->memory(arguments, pointer);
        for (size_t i = 0; i < 16; i += 2) {
            ub_write(text, ":", i > 0 && format->start[-2] == 'I');
            ub_write_hex(text, address + i, 2);
        }
    } else {
        bool plain = ub_take_prefix(format, "x") || ub_take_prefix(format, "K");
        if (!plain && format->size && (uint8_t)((*format->start | ' ') - 'a') < 26)
            return false;
        write_number(text, (struct field){.zeros = true, .width = 16}, "", pointer, 'x');
    }
    return true;
}

static bool write_conversion(struct ub_text *text, struct ub_span *format,
                             struct ub_arguments *arguments)
{
    struct field field = take_field(format);
    bool wide =
        ub_take_prefix(format, "ll") || ub_take_prefix(format, "l") || ub_take_prefix(format, "z");
    if (!format->size)
        return false;
    uint8_t conversion = *format->start++;
    format->size--;

    uint64_t value = 0;
    if (!arguments->next(arguments, wide || conversion == 's' || conversion == 'p', &value))
        return false;
    int64_t number = wide ? (int64_t)value : (int32_t)value;
    switch (conversion) {
    case 'd':
    case 'i':
        write_number(text, field, number < 0 ? "-" : field.positive,
                     number < 0 ? -(uint64_t)number : (uint64_t)number, 'u');
        return true;
    case 'u':
    case 'x':
    case 'X':
        write_number(text, field, "", wide ? value : (uint32_t)value, conversion);
        return true;
    case 'c':
        write_field(text, field, "", (struct ub_span){&(uint8_t){value}, 1});
        return true;
    case 's':
        field.zeros = false;
        write_field(text, field, "", arguments->string(arguments, value));
        return true;
    case 'p':
        return write_pointer(text, format, arguments, value);
    default:
        return false;
    }
}

bool ub_format(struct ub_text *text, struct ub_span format, struct ub_arguments *arguments)
{
    while (format.size) {
        uint8_t character = *format.start++;
        format.size--;
        if (character != '%' || ub_take_prefix(&format, "%"))
            ub_write(text, &character, 1);
        else if (!write_conversion(text, &format, arguments))
            return false;
    }
    return true;
}

struct c_arguments {
    struct ub_arguments base;
    va_list list;
};

static bool next_c_argument(struct ub_arguments *self, bool wide, uint64_t *value)
{
    va_list *list = &((struct c_arguments *)self)->list;
    *value = wide ? va_arg(*list, uint64_t) : va_arg(*list, unsigned);
    return true;
}

static struct ub_span c_string(struct ub_arguments *self, uint64_t pointer)
{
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
