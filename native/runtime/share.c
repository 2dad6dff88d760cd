#include "share.h"

#include "memory.h"

bool ub_has_share(const struct unibpf *runtime, struct ub_text *error)
{
    return runtime->settings.share[0] ||
           ub_fail(error, "this guest was booted without a shared folder");
}

static bool climbs(const char *path)
{
    for (const char *at = path; *at; at++)
        if ((at == path || at[-1] == '/') && at[0] == '.' && at[1] == '.' &&
            (!at[2] || at[2] == '/'))
            return true;
    return false;
}

bool ub_share_path(struct ub_span path, char inside[UB_MAX_PATH], struct ub_text *error)
{
    bool fits = path.size < UB_MAX_PATH;
    if (path.size && ub_string((const char *)path.start, path.size).size < path.size)
        return ub_fail(error, "a path cannot hold a zero byte");
    if (ub_is(path, UB_MOUNT_POINT))
        path.size = 0;
    ub_take_prefix(&path, UB_MOUNT_POINT "/");
    memcpy(inside, path.start, fits ? path.size : 0);
    inside[fits ? path.size : 0] = '\0';
    return (fits && *inside != '/' && !climbs(inside)) ||
           ub_fail(error, "this path is too long, or leaves " UB_MOUNT_POINT);
}

bool ub_share_read(const struct unibpf *runtime, struct ub_span path, struct ub_span *bundle,
                   struct ub_text *error)
{
    char inside[UB_MAX_PATH];
    struct ub_header header = {0};
    if (!ub_has_share(runtime, error) || !ub_share_path(path, inside, error))
        return false;
    if (unibpf_port_read_file(inside, 0, &header, sizeof(header)) < 0)
        return ub_fail(error, "the shared folder has no such file");
    if (memcmp(header.magic, UB_MAGIC, sizeof(header.magic)) != 0 || header.size > UB_MAX_BUNDLE)
        return ub_fail(error, "this file is not a bundle; make one with unibpf sign");

    /* One byte more, to notice a file that is too long. */
    uint8_t *block = ub_allocate(header.size + 1);
    if (!block)
        return ub_fail(error, "the guest is out of memory");
    int64_t size = unibpf_port_read_file(inside, 0, block, header.size + 1);
    *bundle = (struct ub_span){block, size < 0 ? 0 : size};
    return true;
}
