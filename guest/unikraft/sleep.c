#include "sleep.h"

#include <uk/isr/wait.h>
#include <uk/plat/time.h>

static DEFINE_WAIT_QUEUE(sleeper);
static volatile bool interrupted;

int sleep_interrupt(struct virtqueue *queue, void *data)
{
    interrupted = true;
    uk_waitq_wake_up_isr(&sleeper);
    return 1;
}

void sleep_prepare(void)
{
    interrupted = false;
}

void sleep_for(uint64_t ns)
{
    __nsec deadline = ns > INT64_MAX / 2 ? 0 : ukplat_monotonic_clock() + ns;
    uk_waitq_wait_event_deadline(&sleeper, interrupted, deadline);
}
