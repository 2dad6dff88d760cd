/* Takes the runtime's words out of the kernel command line.
 *
 * They cannot be library parameters: uklibparam keeps only the last of a repeated word, and would
 * let a misspelt one pass. So the linker sends ukboot's call that splits the line through here. */
#include "start.h"
#include "text.h"

static char settings[4096];
static struct ub_text text = {.start = settings, .size = sizeof(settings) - 1};
static char cards[32];
static bool uart;

bool command_line_uart(void)
{
    return uart;
}

char command_line_card(size_t index)
{
    return index < sizeof(cards) && cards[index] ? cards[index] : '-';
}

const char *command_line_settings(void)
{
    return text.used < text.size ? settings : NULL;
}

/* Returns how many words are left. The first is the image's name. */
static int take_settings(char *words[], int count)
{
    int end = 1;
    while (end < count && !ub_is(ub_string(words[end], SIZE_MAX), "--"))
        end++;

    int left = 0;
    for (int i = 0; i < count; i++) {
        struct ub_span word = ub_string(words[i], SIZE_MAX);
        bool ours = i > 0 && i < end;
        if (ours && ub_is(word, "unibpf.uart"))
            uart = true;
        else if (ours && ub_take_prefix(&word, "unibpf."))
            ub_print(&text, "%s ", words[i]);
        else if (ours && ub_take_prefix(&word, "pipeline.cards="))
            ub_write(&UB_TEXT(cards), word.start, word.size);
        else
            ours = false;
        if (ours)
            words[i][0] = '\0';
        /* uklibparam skips an empty word, and heeds "--" only if some word comes before it. */
        if (!ours || end < count)
            words[left++] = words[i];
    }
    return left;
}

int __real_uk_argnparse(char *line, size_t size, char *words[], int limit);

int __wrap_uk_argnparse(char *line, size_t size, char *words[], int limit)
{
    static bool booted;
    int count = __real_uk_argnparse(line, size, words, limit);
    if (!booted)
        count = take_settings(words, count);
    booted = true;
    return count;
}
