#include "linux_carrier.h"

#include "faults.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static int client;

void unibpf_port_console_write(void *console, const char *text, size_t size)
{
    for (ssize_t sent = 0; size; text += sent, size -= sent)
        if ((sent = write(client, text, size)) < 0)
            err(1, "write");
}

struct unibpf_image unibpf_port_image(void)
{
    enum { NOTE_HEADER = 16 };
    extern const uint8_t build_note[], build_note_end[];
    extern const uintptr_t __start___patchable_function_entries[],
        __stop___patchable_function_entries[];
    const uintptr_t *sites = __start___patchable_function_entries;
    return (struct unibpf_image){build_note + NOTE_HEADER,
                                 build_note_end - build_note - NOTE_HEADER, sites,
                                 __stop___patchable_function_entries - sites};
}

/* No signal is handled in the middle of a system call. */
void unibpf_port_patch(void *code, const void *bytes, size_t size)
{
    int memory = open("/proc/self/mem", O_WRONLY);
    if (pwrite(memory, bytes, size, (off_t)code) != (ssize_t)size)
        err(1, "patch");
    close(memory);
    __builtin___clear_cache(code, (char *)code + size);
}

void carrier_serve(const char *settings, void (*work)(void))
{
    static char input[1 << 16];
    const char *error = NULL;
    struct unibpf *runtime = unibpf_start(settings, NULL, &error);
    if (!runtime)
        errx(1, "%s", error);
    catch_faults();
    client = accept(STDIN_FILENO, NULL, NULL);
    for (;;) {
        ssize_t size = recv(client, input, sizeof(input), work ? MSG_DONTWAIT : 0);
        if (size > 0)
            unibpf_console_input(runtime, input, size);
        else if (size == 0 || errno != EAGAIN || !work)
            exit(0);
        else
            work();
    }
}
