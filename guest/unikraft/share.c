/* The shared folder. It speaks 9P to the device itself, so the image needs no file system. */
#include "port.h"

#include <uk/config.h>

#if CONFIG_LIBUNIBPF_SHARE

#include <uk/9p.h>
#include <uk/9pdev_trans.h>
#include <uk/errptr.h>

static struct uk_9pdev *device;

/* Returns NULL if nothing is shared. */
static struct uk_9pfid *attach(void)
{
    struct uk_9p_str version;
    device = uk_9pdev_connect(uk_9pdev_trans_by_name("virtio"), "shared", NULL, NULL);
    if (PTRISERR(device))
        return NULL;
    struct uk_9preq *request = uk_9p_version(device, "9P2000.L", &version);
    if (!PTRISERR(request)) {
        uk_9pdev_req_remove(device, request);
        struct uk_9pfid *root = uk_9p_attach(device, UK_9P_NOFID, "", "", UK_9P_NONUNAME);
        if (!PTRISERR(root))
            return root;
    }
    uk_9pdev_disconnect(device);
    return NULL;
}

/* Returns a new reference, or an error. */
static struct uk_9pfid *walk(const char *path)
{
    static struct uk_9pfid *root;
    if (!root && !(root = attach()))
        return ERR2PTR(-ENODEV);
    struct uk_9pfid *at = uk_9p_walk(device, root, NULL);
    while (*path && !PTRISERR(at)) {
        char name[256] = {0};
        size_t size = strcspn(path, "/");
        if (size) {
            struct uk_9pfid *parent = at;
            at = size < sizeof(name) ? uk_9p_walk(device, parent, memcpy(name, path, size))
                                     : ERR2PTR(-ENAMETOOLONG);
            uk_9pfid_put(parent);
        }
        path += size ? size : 1;
    }
    return at;
}

static bool read_folder(struct uk_9pfid *folder, void (*visit)(void *, const char *, size_t),
                        void *cookie)
{
    struct __packed entry {
        uint8_t qid[13];
        uint64_t next;
        uint8_t type;
        uint16_t size;
        char name[];
    };
    static char buffer[4096];

    int64_t size = 0;
    for (uint64_t next = 0;
         (size = uk_9p_readdir(device, folder, next, sizeof(buffer), buffer)) > 0;)
        for (const char *at = buffer; at < buffer + size;) {
            const struct entry *entry = (const struct entry *)at;
            at = entry->name + entry->size;
            next = entry->next;
            visit(cookie, entry->name, entry->size);
        }
    return size == 0;
}

bool unibpf_port_list(const char *path, void (*visit)(void *, const char *, size_t), void *cookie)
{
    struct uk_9pfid *folder = walk(path);
    if (PTRISERR(folder))
        return false;
    bool listed = folder->qid.type & UK_9P_QTDIR && !uk_9p_lopen(device, folder, 0) &&
                  read_folder(folder, visit, cookie);
    uk_9pfid_put(folder);
    return listed;
}

static int64_t read_bytes(struct uk_9pfid *file, uint64_t offset, char *to, size_t size)
{
    enum { PIECE = 32 << 10 }; /* each page of it takes a descriptor */
    size_t done = 0;
    for (int64_t got = 1; got && done < size; done += got) {
        got = uk_9p_read(device, file, offset + done, MIN(size - done, (size_t)PIECE), to + done);
        if (got < 0)
            return -1;
    }
    return done;
}

int64_t unibpf_port_read_file(const char *path, uint64_t offset, void *to, size_t size)
{
    struct uk_9pfid *file = walk(path);
    if (PTRISERR(file))
        return -1;
    int64_t done = uk_9p_lopen(device, file, 0) ? -1 : read_bytes(file, offset, to, size);
    uk_9pfid_put(file);
    return done;
}

#else

int64_t unibpf_port_read_file(const char *path, uint64_t offset, void *to, size_t size)
{
    return -1;
}

bool unibpf_port_list(const char *path, void (*visit)(void *, const char *, size_t), void *cookie)
{
    return false;
}

#endif
