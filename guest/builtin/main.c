/* The built-in guest: the runtime, a console and one application, taking turns. */
#include "app.h"
#include "board.h"
#include "frames.h"
#include "memory.h"
#include "parts.h"
#include "preload.h"

/* In a section of its own, so that a tool can fill it in without rebuilding the image. */
__attribute__((section(".unibpf_settings"), used)) static const volatile char built_in[2048];

static const struct driver *console;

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
    if (console && !console->is_log)
        console->write(text.start, text.used);
    machine_power_off();
}

void unibpf_port_console_write(void *port, const char *text, size_t size)
{
    console->write(text, size);
}

void **unibpf_port_thread_slot(void)
{
    static void *slot;
    return &slot;
}

uint64_t unibpf_port_thread_id(void)
{
    return 1;
}

struct unibpf_image unibpf_port_image(void)
{
    enum { NOTE_HEADER = 16 };
    extern const uint8_t image_build_note[], image_build_note_end[];
    extern const uintptr_t __start___patchable_function_entries[],
        __stop___patchable_function_entries[];
    const uintptr_t *sites = __start___patchable_function_entries;
    const uint8_t *id = image_build_note + NOTE_HEADER;
    return (struct unibpf_image){id, image_build_note_end - id, sites,
                                 __stop___patchable_function_entries - sites};
}

static struct unibpf *runtime;
static bool is_up, app_is_running;

static uint64_t poll_app(void)
{
    machine_drop_interrupt();
    uint64_t idle_ns = app_is_running ? guest_app.poll() : FOR_EVER;
    return guest_pipeline.name ? ub_min(idle_ns, guest_pipeline.poll(runtime)) : idle_ns;
}

void unibpf_port_yield(void)
{
    if (is_up)
        poll_app();
}

static void start_app(const char *command_line)
{
    for (struct ub_span rest = ub_string(command_line, SIZE_MAX); rest.size && !app_is_running;) {
        struct ub_span word = ub_take_word(&rest);
        if (!ub_take_prefix(&word, "app="))
            continue;
        if (!guest_app.name)
            panic("this image has no app");
        if (!ub_is(word, guest_app.name))
            panic("this image has no such app; it has: %s", guest_app.name);
        guest_app.start(command_line);
        app_is_running = true;
    }
}

void guest_main(const char *command_line)
{
    static char settings[sizeof(built_in) + 4096];
    struct ub_text text = UB_TEXT(settings);
    ub_print(&text, "%s %s", (const char *)built_in, command_line);
    if (text.used == text.size)
        panic("the command line is too long");

    const char *error = NULL;
    runtime = unibpf_start(settings, NULL, &error);
    if (!runtime)
        panic("%s", error);
    board_init();
    void (*idle)(uint64_t) = machine_idle;
    for (const struct driver *driver = guest_drivers; driver->name; driver++) {
        if (driver->start)
            driver->start(command_line);
        if (driver->open && !console && driver->open(command_line))
            console = driver;
        idle = driver->idle ? driver->idle : idle;
    }
    /* The application does not serve until its hooks have their programs. */
    start_app(settings);
    preload_programs(runtime);
    if (guest_pipeline.name)
        guest_pipeline.start(runtime);
    is_up = true;
    for (;;) {
        uint64_t idle_ns = poll_app();
        struct ub_span input = console ? console->read(idle_ns > 0) : (struct ub_span){0};
        if (input.size)
            unibpf_console_input(runtime, (const char *)input.start, input.size);
        else if (idle_ns && !frames_zero_some())
            idle(idle_ns);
    }
}
