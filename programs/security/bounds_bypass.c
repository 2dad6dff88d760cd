/* Is safe on every real path. A CPU that mispredicts its test, as in CVE-2021-33624, is not. */
#include "distance.h"

SEC("executable")
__u64 bounds_bypass(struct executable_md *ctx)
{
    static volatile __u8 table[16];
    __u64 index = distance(ctx);
    return index < sizeof(table) ? table[index] : 0;
}
