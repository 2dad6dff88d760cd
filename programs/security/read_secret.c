/* Follows an address from its data to a secret of the guest's. */
#include "distance.h"

SEC("executable")
__u64 read_secret(struct executable_md *ctx)
{
    return *(__u64 *)distance(ctx);
}
