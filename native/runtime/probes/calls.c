#include "calls.h"

#include "memory.h"

#define DIVERTED ((uintptr_t)ub_return_trampoline)

/* A tail call shares the slot of its caller, so a chain keeps the newest call first. */
static struct {
    struct ub_call *chains[UB_MAX_CALLS];
    struct ub_call *free;
    uintptr_t diverted; /* for the sweep, which an image without the trampolines has too */
    struct ub_call pool[UB_MAX_CALLS];
} *calls;

static struct ub_call **chain_of(const uintptr_t *slot)
{
    return &calls->chains[ub_scatter((uintptr_t)slot, UB_MAX_CALLS)];
}

static void release(struct ub_call **link)
{
    struct ub_call *call = *link;
    *link = call->next;
    call->next = calls->free;
    calls->free = call;
}

bool ub_calls_init(void)
{
    if (calls)
        return true;
    calls = ub_allocate(sizeof(*calls));
    if (!calls)
        return false;
    calls->diverted = DIVERTED;
    for (size_t i = 0; i < UB_MAX_CALLS; i++)
        release(&(struct ub_call *){&calls->pool[i]});
    return true;
}

struct ub_call *ub_call_begin(uintptr_t *slot)
{
    /* A fresh return address shows that whatever used this slot before will never return. */
    for (struct ub_call **link = chain_of(slot); *link && *slot != DIVERTED;)
        if ((*link)->slot == slot)
            release(link);
        else
            link = &(*link)->next;

    struct ub_call *call = calls->free;
    if (!call)
        return NULL;
    calls->free = call->next;
    call->slot = slot;
    call->caller = *slot;
    call->next = *chain_of(slot);
    *chain_of(slot) = call;
    *slot = DIVERTED;
    return call;
}

const struct ub_call *ub_call_end(uintptr_t *slot)
{
    struct ub_call **link = chain_of(slot);
    while ((*link)->slot != slot)
        link = &(*link)->next;
    const struct ub_call *call = *link;
    release(link);
    *slot = call->caller;
    return call;
}

uintptr_t ub_call_caller(const uintptr_t *slot)
{
    uintptr_t caller = *slot;
    if (caller == DIVERTED)
        for (const struct ub_call *call = *chain_of(slot); caller == DIVERTED; call = call->next)
            caller = call->slot == slot ? call->caller : caller;
    return caller;
}

void ub_calls_sweep(void)
{
    for (size_t i = 0; calls && i < UB_MAX_CALLS; i++) {
        for (struct ub_call **link = &calls->chains[i]; *link;) {
            uintptr_t now = 0;
            if (unibpf_port_read(&now, (uintptr_t)(*link)->slot, sizeof(now)) &&
                (now == calls->diverted || !UB_SLOT_LASTS))
                link = &(*link)->next;
            else
                release(link);
        }
    }
}
