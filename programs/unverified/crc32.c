/* Returns the CRC-32 of its data, as Ethernet and zlib compute it. */
#include <unibpf/bpf.h>

__u32 table[256];

SEC("executable")
__u64 crc32(struct executable_md *ctx)
{
    for (__u32 byte = 0; !table[255]; byte++) {
        __u32 remainder = byte;
        for (int bit = 0; bit < 8; bit++)
            remainder = remainder >> 1 ^ (remainder & 1 ? 0xedb88320 : 0);
        table[byte] = remainder;
    }
    __u32 crc = ~0u;
    for (const char *at = ctx->data; at != ctx->data_end; at++)
        crc = crc >> 8 ^ table[(__u8)(crc ^ *at)];
    return ~crc;
}
