/* Commands for the shared folder. Paths go both ways with %XX for each byte that is not plain. */
#include "share.h"

static bool mount_info(struct ub_request *request)
{
    if (!ub_has_share(request->runtime, &request->reply))
        return false;
    ub_print(&request->reply, "mount-info=%s:" UB_MOUNT_POINT "\n",
             request->runtime->settings.share);
    return true;
}

static void write_name(void *reply, const char *name, size_t size)
{
    struct ub_span span = {(const uint8_t *)name, size};
    if (ub_is(span, ".") || ub_is(span, ".."))
        return;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = span.start[i];
        bool plain = byte > ' ' && byte <= '~' && byte != '%' && byte != '@';
        ub_print(reply, plain ? "%c" : "%%%02X", byte);
    }
    ub_print(reply, "\n");
}

static void decode(struct ub_span word, struct ub_text *path)
{
    for (size_t i = 0; i < word.size; i++) {
        uint8_t byte = word.start[i];
        uint8_t escaped = 0;
        if (byte == '%' && word.size - i > 2 &&
            ub_parse_hex((struct ub_span){word.start + i + 1, 2}, &escaped) && escaped) {
            byte = escaped;
            i += 2;
        }
        ub_write(path, &byte, 1);
    }
}

static bool list(struct ub_request *request)
{
    char path[UB_MAX_PATH];
    char inside[UB_MAX_PATH];
    struct ub_text text = UB_TEXT(path);
    decode(ub_take_word(&request->rest), &text);
    if (!ub_has_share(request->runtime, &request->reply) ||
        !ub_share_path((struct ub_span){(const uint8_t *)path, text.used}, inside, &request->reply))
        return false;

    /* The port may wait for the host, and the application may run meanwhile. */
    ub_set_busy(false);
    bool found = unibpf_port_list(inside, write_name, &request->reply);
    ub_set_busy(true);
    bool whole = request->reply.used < request->reply.size;
    if (found && whole)
        return true;
    request->reply.used = 0;
    return ub_fail(&request->reply, whole ? "the shared folder has no such folder"
                                          : "this folder has more than 128 KiB of names");
}

const struct ub_command ub_share_commands[] = {
    {"mount-info", "", mount_info},
    {"ls", "[DIR]", list},
    {0},
};
