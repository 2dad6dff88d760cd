/* Follows a pointer on one path and a number on the other. CVE-2023-2163 pruned such a path. */
#include "distance.h"

SEC("executable")
__u64 type_confusion(struct executable_md *ctx)
{
    __u64 own = 1;
    __u64 far = distance(ctx);
    volatile __u64 *chosen = far ? (__u64 *)far : &own;
    return *chosen;
}
