/* Commands that read and write maps, many entries at a time. */
#include "extension.h"
#include "runtime.h"

/* How many positions one piece of a dump looks at, however few entries it finds. */
enum { DUMP_POSITIONS = 1 << 16 };
enum { CURSOR_STEP = 100 };

struct target {
    struct ub_extension *extension;
    struct ub_map *map;
    const struct ub_layout *layout;
    const struct ub_map_operations *operations;
};

/* By its serial, so that a host which has missed a replace cannot take one map for another. */
static bool take_owner(struct ub_request *request, struct ub_extension **owner)
{
    const struct unibpf *runtime = request->runtime;
    uint64_t serial = 0;
    if (!ub_take_number(request, UINT32_MAX, &serial))
        return false;
    for (uint32_t i = 0; i <= runtime->extension_count; i++) {
        *owner = i < runtime->extension_count ? runtime->extensions[i] : runtime->replace.new;
        if (*owner && (*owner)->serial == serial)
            return true;
    }
    return ub_fail(&request->reply, "extension %lu is not loaded, or has been replaced", serial);
}

static bool take_map(struct ub_request *request, struct target *target)
{
    uint64_t index = 0;
    if (!take_owner(request, &target->extension) || !ub_take_number(request, UB_MAX_MAPS, &index))
        return false;
    target->map = ub_extension_map(target->extension, index + 1);
    if (!target->map)
        return ub_fail(&request->reply, "the extension has no map %lu", index);
    target->layout = &target->map->layout;
    target->operations = target->map->type->operations;
    return true;
}

static bool supports(struct ub_request *request, const struct target *target, bool supported)
{
    if (target->map->definition->flags & UB_MAP_DATA)
        return ub_fail(&request->reply, "use data-read and data-write for globals");
    return supported || ub_fail(&request->reply, "%s does not apply to a map of type %s",
                                request->command->name, target->map->type->name);
}

static bool take_records(struct ub_request *request, size_t size, struct ub_span *records)
{
    return ub_take_bytes(request, records) &&
           (records->size % size == 0 ||
            ub_fail(&request->reply, "the bytes are not whole records of %zu", size));
}

/* Only an unverified program can corrupt a map so that reading it faults. The host's commands
 * run under the same guard as programs, so that the guest survives that too. */
struct job {
    struct ub_visitor visitor;
    struct ub_request *request;
    struct target target;
    struct ub_span records;
    uint64_t number; /* an update's flags, or the cursor at which a dump starts */
    uint64_t cursor;
    bool full;
};

static bool guarded(struct job *job, void (*work)(void *))
{
    if (ub_run_guarded(&job->target.extension->run, work, job))
        return true;
    job->request->reply.used = 0;
    return ub_fail(&job->request->reply, "the program has corrupted map %s",
                   job->target.map->definition->name);
}

static void lookup_all(void *argument)
{
    struct job *job = argument;
    const struct ub_layout *layout = job->target.layout;
    struct ub_key key;
    for (size_t at = 0; at < job->records.size; at += layout->key_size) {
        ub_key_read(&key, job->target.map, job->records.start + at);
        uint32_t value = job->target.operations->lookup(layout, key.words);
        ub_write_hex(&job->request->reply, ub_at(layout->box, value),
                     value ? layout->value_size : 0);
        ub_write(&job->request->reply, "\n", 1);
    }
}

static bool lookup(struct ub_request *request)
{
    struct job job = {.request = request};
    if (!take_map(request, &job.target) ||
        !supports(request, &job.target, job.target.operations->lookup) ||
        !take_records(request, job.target.layout->key_size, &job.records))
        return false;
    size_t count = job.records.size / job.target.layout->key_size;
    if (count * (2 * (size_t)job.target.layout->value_size + 1) > request->reply.size)
        return ub_fail(&request->reply, "these values do not fit in one reply");
    return guarded(&job, lookup_all);
}

static void update_all(void *argument)
{
    struct job *job = argument;
    const struct ub_layout *layout = job->target.layout;
    size_t size = (size_t)layout->key_size + layout->value_size;
    size_t done = 0;
    int error = 0;
    for (; !error && done * size < job->records.size; done += !error) {
        const uint8_t *key = job->records.start + done * size;
        error = ub_extension_store(job->target.extension, job->target.map, key,
                                   key + layout->key_size, job->number);
    }
    ub_print(&job->request->reply, "%zu %d\n", done, -error);
}

static bool update(struct ub_request *request)
{
    struct job job = {.request = request};
    return take_map(request, &job.target) &&
           supports(request, &job.target, job.target.operations->update) &&
           ub_take_number(request, UINT64_MAX, &job.number) &&
           take_records(request, job.target.layout->key_size + job.target.layout->value_size,
                        &job.records) &&
           guarded(&job, update_all);
}

static void delete_all(void *argument)
{
    struct job *job = argument;
    struct ub_key key;
    size_t done = 0;
    for (size_t at = 0; at < job->records.size; at += job->target.layout->key_size) {
        ub_key_read(&key, job->target.map, job->records.start + at);
        done += !job->target.operations->remove(job->target.layout, key.words);
    }
    ub_print(&job->request->reply, "%zu\n", done);
}

static bool delete(struct ub_request *request)
{
    struct job job = {.request = request};
    return take_map(request, &job.target) &&
           supports(request, &job.target, job.target.operations->remove) &&
           take_records(request, job.target.layout->key_size, &job.records) &&
           guarded(&job, delete_all);
}

static void send_entry(struct ub_visitor *self, const void *key, const void *value)
{
    struct job *job = (struct job *)self;
    ub_write_hex(&job->request->reply, key, job->target.layout->key_size);
    ub_write_hex(&job->request->reply, value, job->target.layout->value_size);
}

/* A cursor is a position times CURSOR_STEP, plus the entries there that were already sent. */
static void write_entry(struct ub_visitor *self, const void *key, const void *value)
{
    struct job *job = (struct job *)self;
    const struct ub_layout *layout = job->target.layout;
    struct ub_text *reply = &job->request->reply;
    job->full |= reply->used / 2 + layout->key_size + layout->value_size > UB_PIECE;
    if (!job->full && job->cursor++ >= job->number)
        send_entry(self, key, value);
}

static void dump_piece(void *argument)
{
    struct job *job = argument;
    struct ub_text *reply = &job->request->reply;
    uint32_t first = job->number / CURSOR_STEP;
    for (uint32_t position = first; !job->full; position++) {
        size_t before = reply->used;
        job->cursor = (uint64_t)position * CURSOR_STEP;
        if (position == first + DUMP_POSITIONS)
            break;
        if (!job->target.operations->dump(job->target.map, position, &job->visitor)) {
            ub_print(reply, " end\n");
            return;
        }
        /* A position may change between two pieces, so it is split only if it must be. */
        if (job->full && before) {
            reply->used = before;
            job->cursor = (uint64_t)position * CURSOR_STEP;
        }
    }
    ub_print(reply, " %lu\n", job->cursor);
}

/* Replies with entries, then the cursor to go on from. */
static bool dump(struct ub_request *request)
{
    struct job job = {.visitor = {write_entry}, .request = request};
    return take_map(request, &job.target) &&
           supports(request, &job.target, job.target.operations->dump) &&
           ub_take_number(request, (uint64_t)INT32_MAX * CURSOR_STEP, &job.number) &&
           guarded(&job, dump_piece);
}

/* The host finds what has changed by comparing digests of blocks of positions. So a program pays
 * nothing for it, and what a program writes through a pointer is found too. */
struct scan {
    struct job job; /* its records are the digests that the host has, and its number is the span */
    uint64_t digest;
    size_t size;
};

static uint64_t absorb(uint64_t digest, const uint8_t *bytes, uint32_t size)
{
    for (uint32_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8)
            word = ub_eight_bytes(bytes + at);
        else
            for (uint32_t i = at; i < size; i++)
                word = word << 8 | bytes[i];
        unsigned __int128 product = (unsigned __int128)(digest ^ word) * 0x9e3779b97f4a7c15;
        digest = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return digest;
}

/* No program knows the boot id, so none can aim at a collision. An empty block's digest is 0. */
static void digest_entry(struct ub_visitor *self, const void *key, const void *value)
{
    struct scan *scan = (struct scan *)self;
    const struct ub_layout *layout = scan->job.target.layout;
    uint64_t digest = scan->digest ^ scan->job.request->runtime->boot_id;
    scan->digest = absorb(absorb(digest, key, layout->key_size), value, layout->value_size);
    scan->size += layout->key_size + layout->value_size;
}

/* Returns whether the map goes on past the block at the cursor. */
static bool visit_block(struct job *job,
                        void (*visit)(struct ub_visitor *, const void *, const void *))
{
    job->visitor.visit = visit;
    for (uint32_t i = 0; i < job->number; i++)
        if (!job->target.operations->dump(job->target.map, job->cursor * job->number + i,
                                          &job->visitor))
            return false;
    return true;
}

static void scan_blocks(void *argument)
{
    struct scan *scan = argument;
    struct job *job = &scan->job;
    struct ub_text *reply = &job->request->reply;
    uint64_t start = unibpf_port_monotonic_ns();
    bool more = true;
    for (size_t at = 0; more && at < job->records.size; at += 8, job->cursor++) {
        scan->digest = scan->size = 0;
        bool goes_on = visit_block(job, digest_entry);
        if (scan->digest != ub_eight_bytes(job->records.start + at)) {
            if (reply->used / 2 + scan->size > UB_PIECE)
                break;
            ub_print(reply, "%lu %lu ", job->cursor, scan->digest);
            visit_block(job, send_entry);
            ub_print(reply, "\n");
        }
        more = goes_on;
    }
    if (more)
        ub_print(reply, "%lu", job->cursor);
    else
        ub_print(reply, "end");
    ub_print(reply, " %lu\n", unibpf_port_monotonic_ns() - start);
}

/* Replies with each block whose digest is not the host's, then the block to go on from and the
 * time that it took, by which the host paces itself. */
static bool changes(struct ub_request *request)
{
    struct scan scan = {.job.request = request};
    struct job *job = &scan.job;
    if (!take_map(request, &job->target) ||
        !supports(request, &job->target, job->target.operations->dump) ||
        !ub_take_number(request, DUMP_POSITIONS, &job->number) ||
        !ub_take_number(request, INT32_MAX, &job->cursor) ||
        !take_records(request, 8, &job->records))
        return false;
    if (!job->number || job->number * (job->records.size / 8) > DUMP_POSITIONS ||
        job->number * job->cursor > INT32_MAX)
        return ub_misused(request);
    return guarded(job, scan_blocks);
}

static bool pop(struct ub_request *request)
{
    struct target target;
    if (!take_map(request, &target) || !supports(request, &target, target.operations->take))
        return false;
    /* The line has been read, so its buffer is free to hold the value. */
    uint8_t *value = request->runtime->console.line;
    if (!target.operations->take(target.map, value, true))
        ub_write_hex(&request->reply, value, target.layout->value_size);
    return true;
}

static bool take_data(struct ub_request *request, struct target *target, uint64_t *offset)
{
    if (!take_map(request, target))
        return false;
    if (!(target->map->definition->flags & UB_MAP_DATA))
        return ub_fail(&request->reply, "this map is not a section of globals");
    return ub_take_number(request, target->layout->value_size, offset);
}

static bool data_read(struct ub_request *request)
{
    struct target target;
    uint64_t offset = 0;
    uint64_t size = 0;
    if (!take_data(request, &target, &offset) ||
        !ub_take_number(request, ub_min(target.layout->value_size - offset, UB_PIECE), &size))
        return false;
    ub_write_hex(&request->reply, target.layout->box + target.layout->offset + offset, size);
    return true;
}

static bool data_write(struct ub_request *request)
{
    struct target target;
    uint64_t offset = 0;
    struct ub_span bytes;
    if (!take_data(request, &target, &offset) || !ub_take_bytes(request, &bytes))
        return false;
    if (ub_map_is_constant(target.map))
        return ub_fail(&request->reply, "read-only data was verified as it is, and cannot change");
    if (bytes.size > target.layout->value_size - offset)
        return ub_misused(request);
    memcpy(target.layout->box + target.layout->offset + offset, bytes.start, bytes.size);
    return true;
}

const struct ub_command ub_map_commands[] = {
    {"map-lookup", "SERIAL MAP KEYS", lookup},
    {"map-update", "SERIAL MAP FLAGS ENTRIES", update},
    {"map-delete", "SERIAL MAP KEYS", delete},
    {"map-dump", "SERIAL MAP CURSOR", dump},
    {"map-changes", "SERIAL MAP SPAN BLOCK DIGESTS", changes},
    {"map-pop", "SERIAL MAP", pop},
    {"data-read", "SERIAL MAP OFFSET SIZE", data_read},
    {"data-write", "SERIAL MAP OFFSET HEX", data_write},
    {0},
};
