/* Starts the runtime before the application, and serves its console and pipeline from a thread. */
#include "port.h"
#include "serial.h"
#include "sleep.h"
#include "start.h"
#include "uart.h"
#include "virtio_console.h"
#include "virtio_net.h"

#include <uk/assert.h>
#include <uk/init.h>
#include <uk/intctlr.h>
#include <uk/sched.h>

enum { CONSOLE_STACK_SIZE = 256 << 10 };

void unibpf_port_console_write(void *console, const char *text, size_t size)
{
    /* The application must not run meanwhile, or it could print into the middle of a reply. */
    if (command_line_uart())
        serial_write(text, size, NULL);
    else
        virtio_console_write(text, size);
}

static int on_uart(void *unused)
{
    return sleep_interrupt(NULL, NULL);
}

static struct unibpf *runtime;

void unibpf_port_yield(void)
{
    if (runtime)
        unibpf_poll(runtime);
    uk_sched_yield();
}

static __noreturn void serve(void *unused)
{
    for (;;) {
        sleep_prepare();
        uint64_t idle_ns = unibpf_poll(runtime);
        struct ub_span input = command_line_uart() ? serial_read() : virtio_console_read();
        if (input.size) {
            unibpf_console_input(runtime, (const char *)input.start, input.size);
        } else if (idle_ns) {
            if (virtio_net_watch())
                sleep_for(idle_ns);
            virtio_net_ignore();
        }
        /* Scheduling is cooperative, and a client or a device can keep this from ever sleeping. */
        uk_sched_yield();
    }
}

static int start(struct uk_init_ctx *context)
{
    clock_start();
    random_start();
    threads_start();
    image_start();

    const char *settings = command_line_settings();
    const char *error = "the command line is too long";
    runtime = settings ? unibpf_start(settings, NULL, &error) : NULL;
    if (!runtime)
        UK_CRASH("panic: %s\n", error);

    if (command_line_uart() && uk_intctlr_irq_register(uart_open(), on_uart, NULL))
        UK_CRASH("panic: the UART's interrupt cannot be had\n");
    /* Without a console nothing can be loaded, and the application runs as it always did. */
    if ((command_line_uart() || virtio_console_is_present()) &&
        !uk_sched_thread_create_fn1(uk_sched_current(), serve, NULL, CONSOLE_STACK_SIZE, 0, false,
                                    false, "unibpf", NULL, NULL))
        UK_CRASH("panic: there is not enough memory for the console's thread\n");
    return 0;
}

uk_late_initcall(start, 0x0);
