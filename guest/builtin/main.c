/* The built-in guest: the runtime, a console, and nothing else. */
#include "machine.h"
#include "text.h"
#include "virtio_console.h"

/* In a section of its own, so that a tool can fill it in without rebuilding the image. */
__attribute__((section(".unibpf_settings"), used)) static const volatile char built_in[2048] =
    BUILT_IN_SETTINGS;

void panic(const char *format, ...)
{
    char buffer[256];
    struct ub_text text = UB_TEXT(buffer);
    va_list arguments;
    va_start(arguments, format);
    ub_print(&text, "panic: ");
    ub_vprint(&text, format, arguments);
    ub_print(&text, "\n");
    va_end(arguments);
    machine_log(text.start, text.used);
    virtio_console_write(text.start, text.used);
    machine_power_off();
}

void unibpf_port_console_write(void *console, const char *text, size_t size)
{
    virtio_console_write(text, size);
}

void **unibpf_port_thread_slot(void)
{
    static void *slot;
    return &slot;
}

/* There is no application to run. */
void unibpf_port_yield(void)
{
}

void guest_main(const char *command_line)
{
    static char settings[sizeof(built_in) + 4096];
    struct ub_text text = UB_TEXT(settings);
    ub_print(&text, "%s %s", (const char *)built_in, command_line);
    if (text.used == text.size)
        panic("the command line is too long");

    const char *error = NULL;
    struct unibpf *runtime = unibpf_start(settings, NULL, &error);
    if (!runtime)
        panic("%s", error);
    virtio_console_open(command_line);
    for (;;) {
        struct ub_span input = virtio_console_read();
        if (input.size)
            unibpf_console_input(runtime, (const char *)input.start, input.size);
        else
            machine_idle();
    }
}
