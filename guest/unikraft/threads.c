/* Threads. Unikraft's scheduler is cooperative. */
#include "port.h"
#include "start.h"

#include <uk/sched.h>

static __uk_tls uint64_t id;
static uintptr_t id_offset; /* from a thread's TLS pointer */

void threads_start(void)
{
    id_offset = (uintptr_t)&id - uk_thread_current()->uktlsp;
}

/* The slot is in use only during a run, which never yields. So all threads can share it. */
void **unibpf_port_thread_slot(void)
{
    static void *slot;
    return &slot;
}

/* Unikraft does not number its threads, so each gets a number when it first asks. The way to it
 * leads through the scheduler, since in an interrupt the TLS register may be the application's. */
uint64_t unibpf_port_thread_id(void)
{
    static uint64_t last_id;
    uintptr_t tls = uk_thread_current()->uktlsp;
    if (!tls)
        return 0;
    uint64_t *own = (uint64_t *)(tls + id_offset);
    if (!*own)
        *own = ++last_id;
    return *own;
}
