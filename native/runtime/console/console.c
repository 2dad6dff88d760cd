#include "extension.h"
#include "runtime.h"

static const struct ub_command *const command_lists[] = {
    ub_guest_commands,   ub_extension_commands, ub_map_commands,
    ub_attach_commands,  ub_store_commands,     ub_share_commands,
    ub_replace_commands, ub_net_commands,       ub_batch_commands};

void ub_print_commands(struct ub_text *text)
{
    for (size_t i = 0; i < UB_COUNT(command_lists); i++)
        for (const struct ub_command *command = command_lists[i]; command->name; command++)
            ub_print(text, "%s%s%s\n", command->name, *command->arguments ? " " : "",
                     command->arguments);
}

void ub_console_bypass(struct unibpf *runtime, const struct ub_bypass *bypass)
{
    runtime->console.bypass = bypass;
}

bool ub_misused(struct ub_request *request)
{
    return ub_fail(&request->reply, "usage: %s %s", request->command->name,
                   request->command->arguments);
}

bool ub_take_number(struct ub_request *request, uint64_t limit, uint64_t *number)
{
    return (ub_parse_decimal(ub_take_word(&request->rest), number) && *number <= limit) ||
           ub_misused(request);
}

bool ub_take_bytes(struct ub_request *request, struct ub_span *bytes)
{
    struct ub_span word = ub_take_word(&request->rest);
    *bytes = (struct ub_span){word.start, word.size / 2};
    return ub_parse_hex(word, (uint8_t *)word.start) || ub_misused(request);
}

bool ub_take_extension(struct ub_request *request, struct ub_extension **extension)
{
    uint64_t id = 0;
    if (!ub_take_number(request, UINT32_MAX, &id))
        return false;
    for (uint32_t i = 0; i < request->runtime->extension_count; i++) {
        *extension = request->runtime->extensions[i];
        if ((*extension)->id == id)
            return true;
    }
    return ub_fail(&request->reply, "extension %lu is not loaded", id);
}

bool ub_take_engine(struct ub_request *request, const struct ub_engine **engine)
{
    struct ub_span name = ub_take_word(&request->rest);
    if (!name.size)
        return ub_misused(request);
    *engine = ub_engine_named(name);
    if (*engine)
        return true;
    ub_print(&request->reply, "this guest has no engine ");
    ub_write(&request->reply, name.start, name.size);
    ub_print(&request->reply, "; it has:%s", ub_engines[0] ? "" : " none");
    for (size_t i = 0; ub_engines[i]; i++)
        ub_print(&request->reply, " %s", ub_engines[i]->name);
    return false;
}

bool ub_take_upload(struct ub_request *request, struct ub_span *bundle)
{
    struct ub_console *console = &request->runtime->console;
    uint64_t size = 0;
    uint64_t offset = 0;
    struct ub_span piece;
    *bundle = (struct ub_span){0};
    if (!ub_take_number(request, UB_MAX_BUNDLE, &size) || !ub_take_number(request, size, &offset) ||
        !ub_take_bytes(request, &piece))
        return false;

    ub_yield();
    if (!offset) {
        ub_free(console->upload);
        console->upload = ub_allocate(size);
        console->upload_size = size;
        console->upload_used = 0;
        console->batch = (struct ub_batch){0};
        if (!console->upload)
            return ub_fail(&request->reply, "the guest is out of memory");
    }
    if (!console->upload || console->batch.count || size != console->upload_size ||
        offset != console->upload_used || piece.size > size - offset)
        return ub_fail(&request->reply, "this piece does not continue the bundle being loaded");
    memcpy(console->upload + offset, piece.start, piece.size);
    console->upload_used += piece.size;
    if (console->upload_used == size) {
        *bundle = (struct ub_span){console->upload, size};
        console->upload = NULL;
    }
    return true;
}

bool ub_send_piece(struct ub_request *request, struct ub_span bytes)
{
    uint64_t offset = 0;
    if (!ub_take_number(request, bytes.size, &offset))
        return false;
    if (offset < bytes.size)
        ub_write_hex(&request->reply, bytes.start + offset, ub_min(bytes.size - offset, UB_PIECE));
    return true;
}

static bool dispatch(struct ub_request *request)
{
    if (request->runtime->console.line_size > UB_MAX_LINE)
        return ub_fail(&request->reply, "the line is longer than the limit of %u characters",
                       UB_MAX_LINE);
    struct ub_span name = ub_take_word(&request->rest);
    for (size_t i = 0; i < UB_COUNT(command_lists); i++)
        for (request->command = command_lists[i]; request->command->name; request->command++)
            if (ub_is(name, request->command->name))
                return request->command->run(request);
    if (!name.size)
        return true;
    ub_print(&request->reply, "unknown command '");
    ub_write(&request->reply, name.start, ub_min(name.size, 40));
    return ub_fail(&request->reply, "'; try 'help'");
}

/* Runs a command, and leaves its reply in the console's buffer. */
static void answer(struct unibpf *runtime, struct ub_span line, uint64_t id, bool same_boot)
{
    struct ub_console *console = &runtime->console;
    struct ub_request request = {
        .runtime = runtime,
        .rest = line,
        .reply = {.start = console->reply + UB_REPLY_HEADER, .size = UB_MAX_LINE},
        .status = "error",
    };
    ub_set_busy(true);
    runtime->in_command = true;
    if (!same_boot)
        ub_print(&request.reply, "the guest has restarted since this connection was made");
    else if (dispatch(&request))
        request.status = "ok";
    runtime->in_command = false;
    ub_set_busy(false);

    /* A reply can quote junk, and must not pass for the start of another reply. */
    char *text = request.reply.start;
    for (size_t i = 0; i < request.reply.used; i++) {
        bool plain = (text[i] >= ' ' && text[i] <= '~' && text[i] != '@') || text[i] == '\n';
        text[i] = (char)(plain ? text[i] : '?');
    }
    console->reply_id = id;
    console->reply_status = request.status;
    console->reply_size = request.reply.used;
}

static void send_reply(struct ub_console *console, uint64_t id, const char *status, size_t size)
{
    char buffer[UB_REPLY_HEADER];
    struct ub_text header = UB_TEXT(buffer);
    ub_print(&header, "@%lu %s %zu\n", id, status, size);
    char *start = memcpy(console->reply + UB_REPLY_HEADER - header.used, buffer, header.used);
    unibpf_port_console_write(console->port, start, header.used + size);
}

/* "@ID BOOT COMMAND;". Without its last character it was cut off, and it must not run. */
static void serve_host(struct unibpf *runtime, struct ub_span line)
{
    struct ub_console *console = &runtime->console;
    bool ended = line.size && line.start[line.size - 1] == ';';
    bool whole = ended || console->line_size > UB_MAX_LINE;
    line.size -= ended;
    uint64_t id = 0;
    uint64_t boot = 0;
    if (!whole || !ub_parse_decimal(ub_take_word(&line), &id) ||
        !ub_parse_decimal(ub_take_word(&line), &boot))
        return;

    if (!ub_is(line, " again") || boot != runtime->boot_id)
        answer(runtime, line, id, boot == runtime->boot_id || ub_is(line, " hello"));
    if (id == console->reply_id)
        send_reply(console, id, console->reply_status, console->reply_size);
    else
        send_reply(console, id, "unknown", 0);
}

static void serve_person(struct unibpf *runtime, struct ub_span line)
{
    struct ub_console *console = &runtime->console;
    answer(runtime, line, 0, true);
    const char *text = console->reply + UB_REPLY_HEADER;
    size_t size = console->reply_size;
    if (size)
        unibpf_port_console_write(console->port, text, size);
    bool open_line = size && text[size - 1] != '\n';
    unibpf_port_console_write(console->port, open_line ? "\n> " : "> ", 2 + open_line);
}

static void end_line(struct unibpf *runtime)
{
    struct ub_console *console = &runtime->console;
    struct ub_span line = {console->line, ub_min(console->line_size, UB_MAX_LINE)};
    if (ub_take_prefix(&line, "@"))
        serve_host(runtime, line);
    else
        serve_person(runtime, line);
    console->line_size = 0;
}

void unibpf_console_input(struct unibpf *runtime, const char *text, size_t size)
{
    struct ub_console *console = &runtime->console;
    const char *end = text + size;
    while (text < end) {
        /* A request starts afresh, so what a lost client left behind does no harm. */
        if (*text == '@')
            console->line_size = 0;
        if (*text == '\r' || *text == '\n') {
            if (*text == '\r' || !console->after_return)
                end_line(runtime);
            console->after_return = *text++ == '\r';
            continue;
        }
        const char *stop = text + 1;
        /* None of the three characters that matter has this bit, and every hex digit has. */
        while (end - stop >= 8 && !(~ub_eight_bytes(stop) & UB_EACH_BYTE(0x20)))
            stop += 8;
        while (stop < end && *stop != '@' && *stop != '\r' && *stop != '\n')
            stop++;
        size_t used = ub_min(console->line_size, UB_MAX_LINE);
        memcpy(console->line + used, text, ub_min(stop - text, UB_MAX_LINE - used));
        console->line_size += stop - text;
        console->after_return = false;
        text = stop;
    }
}
