/* The console: lines in, bounded replies out. docs/console.md describes the protocol. */
#pragma once

#include "abi.h"
#include "text.h"

enum {
    /* The most bytes that one line carries, in hex. */
    UB_PIECE = UB_MAX_KEY + UB_MAX_VALUE,
    UB_MAX_LINE = 2 * UB_PIECE + 1024,
    UB_REPLY_HEADER = 64,
};

struct ub_engine;
struct ub_extension;

/* Packets to run an extension over, and behind them the results. They lie in `upload`. */
struct ub_batch {
    uint32_t count; /* 0 if there is none */
    uint32_t index; /* of the next packet to run */
    uint32_t offset;
    size_t size;
    size_t results;
    size_t room; /* for results */
};

/* A host in the same address space hands over a pipeline's records as they are, and not in hex. */
struct ub_bypass {
    struct ub_span given;
    void (*take)(void *host, struct ub_span records);
    void *host;
};

struct ub_console {
    const struct ub_bypass *bypass;
    void *port;
    size_t line_size; /* goes on counting past the end of the buffer */
    bool after_return;
    /* The last reply stays here, for a host that missed it. */
    uint64_t reply_id;
    const char *reply_status;
    size_t reply_size;
    /* A bundle on its way in, or a batch. */
    uint8_t *upload;
    size_t upload_used;
    size_t upload_size;
    struct ub_batch batch;
    uint8_t line[UB_MAX_LINE];
    char reply[UB_REPLY_HEADER + UB_MAX_LINE];
};

struct ub_request {
    struct unibpf *runtime;
    const struct ub_command *command;
    struct ub_span rest; /* the words not yet read */
    struct ub_text reply;
    const char *status;
};

/* A command returns false when its reply is an error message. */
struct ub_command {
    const char *name;
    const char *arguments;
    bool (*run)(struct ub_request *request);
};

/* Each list ends with an empty row. */
extern const struct ub_command ub_guest_commands[], ub_extension_commands[], ub_map_commands[],
    ub_attach_commands[], ub_store_commands[], ub_share_commands[], ub_replace_commands[],
    ub_net_commands[], ub_batch_commands[];

/* It serves the commands that follow. NULL ends that. */
void ub_console_bypass(struct unibpf *runtime, const struct ub_bypass *bypass);
void ub_print_commands(struct ub_text *text);

/* Each of these reads the next word. On failure it has written the error. */
bool ub_take_number(struct ub_request *request, uint64_t limit, uint64_t *number);
/* Decodes hex in place. An absent word is no bytes. */
bool ub_take_bytes(struct ub_request *request, struct ub_span *bytes);
bool ub_take_extension(struct ub_request *request, struct ub_extension **extension);
bool ub_take_engine(struct ub_request *request, const struct ub_engine **engine);
/* SIZE OFFSET HEX: the next piece of a bundle. The last one gives it, as a block of ub_allocate. */
bool ub_take_upload(struct ub_request *request, struct ub_span *bundle);
/* OFFSET: replies with a piece of these bytes. */
bool ub_send_piece(struct ub_request *request, struct ub_span bytes);
/* Writes the command's usage as the error. */
bool ub_misused(struct ub_request *request);
