#include "ubpf_libc.h"

#include <ubpf_int.h>

void ub_sort_words(uint32_t *words, size_t count, size_t size,
                   int (*compare)(const void *, const void *))
{
    /* The words are instruction numbers, so a bit for each sorts them in linear time. Repeats are
     * moved to the end, where uBPF drops them. */
    uint64_t present[UBPF_MAX_INSTS / 64] = {0};
    size_t sorted = 0;
    for (size_t i = 0; i < count; i++)
        present[words[i] / 64 % UB_COUNT(present)] |= (uint64_t)1 << words[i] % 64;
    for (uint32_t word = 0; word < UBPF_MAX_INSTS; word++)
        if (present[word / 64] >> word % 64 & 1)
            words[sorted++] = word;
    for (; sorted && sorted < count; sorted++)
        words[sorted] = words[sorted - 1];
}

int ub_allocate_print(char **result, const char *format, va_list arguments)
{
    struct ub_text text = {.start = ub_allocate(256), .size = 255};
    if (!text.start)
        return -1;
    ub_vprint(&text, format, arguments);
    *result = text.start;
    return (int)text.used;
}

int ub_ignore_print(FILE *stream, const char *format, ...)
{
    return 0;
}

/* uBPF's interpreter links to its "safe profile", a second interpreter that we never select. */
int ubpf_exec_ex_safe(const struct ubpf_vm *vm, void *mem, size_t mem_len,
                      uint64_t *bpf_return_value, uint8_t *stack_start, size_t stack_length)
{
    __builtin_trap();
}
