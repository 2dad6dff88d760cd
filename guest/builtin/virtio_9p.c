#include "virtio_9p.h"

#include "memory.h"
#include "virtio.h"

enum { NINE_P_DEVICE = 9, MESSAGE = 16384, HEADER = 7, QID = 13 };
enum { OPEN = 12, READ_FOLDER = 40, VERSION = 100, ATTACH = 104, WALK = 110 };
enum { READ = 116, CLUNK = 120 };
enum { ROOT = 0, CURSOR = 1, READ_ONLY = 0, ONLY_FOLDER = 0200000 };

static struct virtq queue;
static char request_bytes[MESSAGE];
static uint8_t reply_bytes[MESSAGE];
static struct ub_text request;

static void put(uint64_t number, size_t size)
{
    ub_write(&request, &number, size);
}

static void put_string(struct ub_span text)
{
    put(text.size, 2);
    ub_write(&request, text.start, text.size);
}

/* A message starts with its size, its type and a tag. Most then name a file. */
static void begin(uint8_t type, uint32_t first_word)
{
    request = UB_TEXT(request_bytes);
    put(0, 4);
    put(type, 1);
    put(type == VERSION ? UINT16_MAX : 0, 2);
    put(first_word, 4);
}

/* Returns the body of the reply, whose start is NULL after an error. */
static struct ub_span ask(void)
{
    uint16_t descriptor = 0;
    uint32_t size = request.used;
    memcpy(request_bytes, &size, sizeof(size));
    virtq_offer_pair(&queue, request_bytes, size, reply_bytes, sizeof(reply_bytes));
    virtq_publish(&queue);
    while (!virtq_take(&queue, &descriptor, &size))
        unibpf_port_yield();
    bool answered = size >= HEADER && size <= MESSAGE && reply_bytes[4] == request_bytes[4] + 1;
    return answered ? (struct ub_span){reply_bytes + HEADER, size - HEADER} : (struct ub_span){0};
}

void share_open(const char *command_line)
{
    struct virtio device;
    if (!virtio_open(&device, command_line, NINE_P_DEVICE, 0, 0))
        return;
    virtio_add_queue(device, &queue, 0, VIRTQ_SMALL);
    virtio_start(device);

    begin(VERSION, MESSAGE);
    put_string(ub_string("9P2000.L", SIZE_MAX));
    ask();
    begin(ATTACH, ROOT);
    put(UINT32_MAX, 4); /* no authentication */
    put(0, 8);          /* no user, no tree, and the user's number */
    ask();
}

/* One name at a time, since a request holds only sixteen. With none, it makes the cursor. */
static bool walk(uint32_t from, struct ub_span name)
{
    begin(WALK, from);
    put(CURSOR, 4);
    put(name.size > 0, 2);
    if (name.size)
        put_string(name);
    return ask().start;
}

static bool descend(const char *path, uint32_t flags)
{
    for (size_t size = 0; *path; path += size + (path[size] == '/')) {
        for (size = 0; path[size] && path[size] != '/';)
            size++;
        if (size && !walk(CURSOR, (struct ub_span){(const uint8_t *)path, size}))
            return false;
    }
    begin(OPEN, CURSOR);
    put(flags, 4);
    return ask().start;
}

/* After a count, each entry is a qid, the position of the next entry, a type and a name. */
static bool read_names(void (*visit)(void *, const char *, size_t), void *cookie)
{
    enum { NAME = QID + 8 + 1 + 2 };
    for (uint64_t position = 0;;) {
        begin(READ_FOLDER, CURSOR);
        put(position, 8);
        put(MESSAGE / 2, 4);
        struct ub_span entries = ask();
        if (entries.size < 4 + NAME)
            return entries.start;
        for (size_t at = 4; at + NAME <= entries.size;) {
            uint16_t size = 0;
            memcpy(&position, entries.start + at + QID, sizeof(position));
            memcpy(&size, entries.start + at + NAME - sizeof(size), sizeof(size));
            at += NAME;
            visit(cookie, (const char *)entries.start + at, ub_min(size, entries.size - at));
            at += size;
        }
    }
}

static int64_t read_bytes(uint64_t offset, uint8_t *to, size_t size)
{
    size_t done = 0;
    for (size_t got = 1; got && done < size; done += got) {
        begin(READ, CURSOR);
        put(offset + done, 8);
        put(ub_min(size - done, MESSAGE / 2), 4);
        struct ub_span reply = ask();
        if (reply.size < 4)
            return -1;
        got = ub_min(reply.size - 4, size - done);
        memcpy(to + done, reply.start + 4, got);
    }
    return (int64_t)done;
}

static bool make_cursor(void)
{
    return queue.device.registers && walk(ROOT, (struct ub_span){0});
}

static void drop_cursor(void)
{
    begin(CLUNK, CURSOR);
    ask();
}

bool unibpf_port_list(const char *path, void (*visit)(void *, const char *, size_t), void *cookie)
{
    if (!make_cursor())
        return false;
    bool listed = descend(path, ONLY_FOLDER) && read_names(visit, cookie);
    drop_cursor();
    return listed;
}

int64_t unibpf_port_read_file(const char *path, uint64_t offset, void *to, size_t size)
{
    if (!make_cursor())
        return -1;
    int64_t done = descend(path, READ_ONLY) ? read_bytes(offset, to, size) : -1;
    drop_cursor();
    return done;
}
