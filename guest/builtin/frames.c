#include "frames.h"

#include "memory.h"

enum { LARGE_PAGE = 2 << 20, ZEROED_AT_ONCE = 16 };

/* Memory that was never used is left untouched, so that it costs the host nothing. */
static uintptr_t untouched, limit;
/* Two lists of frames that were given back, linked through their first words. */
static void *dirty, *zeroed;
static size_t free_count;

void frames_init(uintptr_t start, uintptr_t end)
{
    untouched = start;
    limit = end;
    free_count = ((uintptr_t)frames_spare(start) - start) / UNIBPF_PAGE;
}

/* They lie at the end of memory, in the order of their large pages. */
void *frames_spare(uintptr_t frame)
{
    return (void *)((limit / UNIBPF_PAGE - 1 - (limit / LARGE_PAGE - frame / LARGE_PAGE)) *
                    UNIBPF_PAGE);
}

size_t frames_free(void)
{
    return free_count;
}

uintptr_t frames_end(void)
{
    return limit;
}

static void push(void **list, void *frame)
{
    *(void **)frame = *list;
    *list = frame;
}

static void *pop(void **list)
{
    void **frame = (void **)*list;
    *list = *frame;
    *frame = NULL;
    return (void *)frame;
}

void *frames_take(void)
{
    if (!free_count)
        return NULL;
    free_count--;
    if (zeroed)
        return pop(&zeroed);
    if (dirty)
        return memset(pop(&dirty), 0, UNIBPF_PAGE);
    untouched += UNIBPF_PAGE;
    return memset((void *)(untouched - UNIBPF_PAGE), 0, UNIBPF_PAGE);
}

void frames_give_back(void *frame)
{
    push(&dirty, frame);
    free_count++;
}

bool frames_zero_some(void)
{
    for (int i = 0; i < ZEROED_AT_ONCE && dirty; i++)
        push(&zeroed, memset(pop(&dirty), 0, UNIBPF_PAGE));
    return dirty;
}
