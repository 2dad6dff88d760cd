/* Starts the runtime before the application, and serves its console from a thread. */
#include "port.h"
#include "start.h"
#include "virtio_console.h"

#include <uk/assert.h>
#include <uk/init.h>
#include <uk/sched.h>

enum { CONSOLE_STACK_SIZE = 256 << 10 };

void unibpf_port_console_write(void *console, const char *text, size_t size)
{
    virtio_console_write(text, size);
}

static __noreturn void serve(void *runtime)
{
    for (;;) {
        struct ub_span input = virtio_console_read();
        unibpf_console_input(runtime, (const char *)input.start, input.size);
        /* Scheduling is cooperative, and a client can keep the console from ever running dry. */
        uk_sched_yield();
    }
}

static int start(struct uk_init_ctx *context)
{
    clock_start();
    threads_start();
    image_start();

    const char *settings = command_line_settings();
    const char *error = "the command line is too long";
    struct unibpf *runtime = settings ? unibpf_start(settings, NULL, &error) : NULL;
    if (!runtime)
        UK_CRASH("panic: %s\n", error);

    /* Without a console nothing can be loaded, and the application runs as it always did. */
    if (virtio_console_is_present() &&
        !uk_sched_thread_create_fn1(uk_sched_current(), serve, runtime, CONSOLE_STACK_SIZE, 0,
                                    false, false, "unibpf", NULL, NULL))
        UK_CRASH("panic: there is not enough memory for the console's thread\n");
    return 0;
}

uk_late_initcall(start, 0x0);
