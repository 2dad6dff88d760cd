#include "frames.h"

#include "memory.h"

enum { LARGE_PAGE = 2 << 20 };

/* Memory that was never used is left untouched, so that it costs the host nothing. */
static uintptr_t untouched, limit;
static void **returned;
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

void *frames_take(void)
{
    void *frame = (void *)returned;
    if (!free_count)
        return NULL;
    free_count--;
    if (returned) {
        returned = (void **)*returned;
    } else {
        frame = (void *)untouched;
        untouched += UNIBPF_PAGE;
    }
    return memset(frame, 0, UNIBPF_PAGE);
}

void frames_give_back(void *frame)
{
    *(void **)frame = (void *)returned;
    returned = (void **)frame;
    free_count++;
}
