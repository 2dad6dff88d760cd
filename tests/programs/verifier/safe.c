/*
 * Safe programs, each of a kind that PREVAIL alone refuses or hangs on.
 * test_precision.py holds what they return on the bytes 0, 1, ... 127.
 */
#include "shapes.h"

__u32 squares[20];
__u16 grid[12][10];
__u64 table[300];
__u32 chosen = 7;
int signed_choice = 7;

/* Clang counts down in 32 bits. */
SEC("xdp") int countdown(struct xdp_md *ctx)
{
    int ticks = 0;
#pragma nounroll
    for (int i = 0; i < 6; i++)
        ticks += bpf_ktime_get_ns() != 0;
    return ticks;
}

/* The counter and the offset move by different steps. */
SEC("xdp") int stride(struct xdp_md *ctx)
{
#pragma nounroll
    for (int i = 0; i < 20; i++)
        squares[i] = i * i;
    return squares[19];
}

SEC("xdp") int backwards(struct xdp_md *ctx)
{
#pragma nounroll
    for (int i = 299; i >= 0; i -= 3)
        table[i] = i;
    return table[2] + table[299];
}

/* The bounds check is carried from one round to the next. */
SEC("xdp") int walk(struct xdp_md *ctx)
{
    PACKET;
    __u32 sum = 0;
#pragma nounroll
    for (int i = 0; i < 40 && at + 4 <= end; i++, at += 4)
        sum += *at;
    return sum;
}

/* Only the end of the packet bounds it. */
SEC("xdp") int whole_packet(struct xdp_md *ctx)
{
    PACKET;
    __u32 sum = 0;
#pragma nounroll
    for (; at + 4 <= end; at += 4)
        sum += at[3];
    return sum;
}

/* Each step is read from the packet, as with options and extension headers. */
SEC("xdp") int options(struct xdp_md *ctx)
{
    PACKET;
    int count = 0;
#pragma nounroll
    for (; count < 10 && at + 2 <= end; count++)
        at += at[1] + 2;
    return count;
}

SEC("xdp") int nested(struct xdp_md *ctx)
{
#pragma nounroll
    for (int row = 0; row < 12; row++)
#pragma nounroll
        for (int column = 0; column < 10; column++)
            grid[row][column] = row * column;
    return grid[11][9];
}

SEC("xdp") int triangle(struct xdp_md *ctx)
{
#pragma nounroll
    for (int row = 0; row < 10; row++)
#pragma nounroll
        for (int column = 0; column <= row; column++)
            grid[row][column] = row + column;
    return grid[9][9];
}

/* The second loop reads the stack that the first one wrote. */
SEC("xdp") int two_loops(struct xdp_md *ctx)
{
    volatile __u32 local[16];
    __u32 sum = 0;
#pragma nounroll
    for (int i = 0; i < 16; i++)
        local[i] = 3 * i;
#pragma nounroll
    for (int i = 0; i < 16; i++)
        sum += local[i];
    return sum;
}

/* The first loop is too long to follow, and the second needs following. */
SEC("xdp") int long_then_short(struct xdp_md *ctx)
{
#pragma nounroll
    for (int i = 0; i < 20000; i++)
        *(volatile __u32 *)&chosen += 1;
#pragma nounroll
    for (int i = 0; i < 20; i++)
        squares[i] = chosen + i;
    return squares[19];
}

/* The number of rounds is unknown, and each holds a loop that needs following. */
SEC("xdp") int unbounded_outer(struct xdp_md *ctx)
{
    __u32 rounds = chosen;
#pragma nounroll
    for (__u32 round = 0; round < rounds; round++)
#pragma nounroll
        for (int i = 0; i < 20; i++)
            squares[i] += i;
    return squares[19];
}

/* A signed count, bounded only from above. */
SEC("xdp") int clamped(struct xdp_md *ctx)
{
    int count = signed_choice < 20 ? signed_choice : 20;
#pragma nounroll
    for (int i = 0; i < count; i++)
        squares[i] = i * i;
    return squares[6] + squares[7];
}

static __noinline void store(__u32 *place, __u32 value)
{
    *place = value * value;
}

SEC("xdp") int calls_in_loop(struct xdp_md *ctx)
{
#pragma nounroll
    for (int i = 0; i < 20; i++)
        store(&squares[i], i);
    return squares[18];
}

/* A shift by a register that is 2 or 3. */
SEC("xdp") int shift(struct xdp_md *ctx)
{
    PACKET;
    if (at + 4 > end)
        return 0;
    __u64 by = at[0] == 51 ? 3 : 2;
    HIDE(by);
    at += (__u64)at[3] << by;
    return at + 1 > end ? 0 : *at;
}

/* Shifts by a register that is anything from 0 to 3. */
SEC("xdp") int shift_by_range(struct xdp_md *ctx)
{
    PACKET;
    if (at + 32 > end)
        return 0;
    __u32 by = at[2] & 3, left = at[5] & 15, right = at[31];
    HIDE(by);
    table[left << by] = 1;
    table[right >> by] = 2;
    table[(__u64)((__s64)right >> by) + 1] = 3;
    return table[20] + table[7] + table[8];
}

/* A 32-bit load and a 32-bit comparison bound an index. */
SEC("xdp") int word_index(struct xdp_md *ctx)
{
    __u32 index = chosen;
    return index < 20 ? ++squares[index] : 0;
}

SEC("xdp") int signed_index(struct xdp_md *ctx)
{
    int index = signed_choice;
    if (index < 0)
        return 0;
    HIDE(index);
    return index < 20 ? ++squares[index] : 0;
}

/* The upper half of a helper's result is unknown, and never used. */
SEC("xdp") int result_index(struct xdp_md *ctx)
{
    __u32 index = bpf_get_smp_processor_id();
    return index < 20 ? ++squares[index] : 0;
}

/* A byte swap of 16 bits gives 16 bits. */
SEC("xdp") int swapped_index(struct xdp_md *ctx)
{
    PACKET;
    if (at + 2 > end)
        return 0;
    __u64 length = bpf_ntohs(*(__u16 *)at);
    HIDE(length);
    return ++table[length >> 8];
}

/* One branch makes the check, and a later one relies on it. */
SEC("xdp") int remembered_check(struct xdp_md *ctx)
{
    PACKET;
    __u64 long_enough = 0;
    if (at + 20 <= end) {
        long_enough = 1;
        HIDE(long_enough);
    }
    HIDE(long_enough);
    return long_enough ? at[19] : 0;
}

struct cursor {
    __u64 steps;
    __u8 *at;
};

static __noinline int next_byte(struct cursor *cursor, __u8 *end)
{
    __u8 *at = cursor->at;
    if (at + 1 > end)
        return -1;
    cursor->at = at + 1;
    cursor->steps++;
    return *at;
}

/* A callee reads a pointer from its caller's struct, and moves it. */
SEC("xdp") int parser_cursor(struct xdp_md *ctx)
{
    PACKET;
    struct cursor cursor = {0, at + 10};
    int sum = next_byte(&cursor, end);
    sum += next_byte(&cursor, end);
    return cursor.at + 1 > end ? 0 : sum + *cursor.at + cursor.steps;
}

static __noinline int increment(__u64 **counter)
{
    return ++**counter;
}

static __noinline int redirect_and_increment(__u64 **counter, __u32 global)
{
    if (global)
        *counter = table;
    return increment(counter);
}

/* Two calls down, the pointer leads to the stack or to a global. */
SEC("xdp") int either_counter(struct xdp_md *ctx)
{
    __u64 local = 41, *counter = &local;
    return redirect_and_increment(&counter, chosen != 7);
}

/* With -mcpu=v1, the constant is on the left: `r1 = 16; if r1 > r0`. */
SEC("xdp") int clamped_index(struct xdp_md *ctx)
{
    __u64 index = bpf_xdp_get_buff_len(ctx);
    if (index > 16)
        index = 16;
    squares[16] = 256;
    return squares[index];
}

SEC("xdp") int clamped_by_variable(struct xdp_md *ctx)
{
    __u64 index = bpf_xdp_get_buff_len(ctx), most = chosen & 15;
    if (index > most)
        index = most;
    squares[7] = 49;
    return squares[index];
}

SEC("xdp") int clamped_size(struct xdp_md *ctx)
{
    __u64 size = bpf_xdp_get_buff_len(ctx);
    if (size > sizeof(squares))
        size = sizeof(squares);
    if (size < 1 || bpf_xdp_load_bytes(ctx, 0, squares, size))
        return 0;
    return squares[19] >> 24;
}

/* However many bytes the helper fills, the first 14 are among them. */
SEC("xdp") int least_size(struct xdp_md *ctx)
{
    __u8 copy[64];
    __u64 size = bpf_xdp_get_buff_len(ctx);
    if (size > sizeof(copy))
        size = sizeof(copy);
    HIDE(size);
    if (size < 14 || bpf_xdp_load_bytes(ctx, 0, copy, size))
        return 0;
    return copy[13];
}

/* Before -mcpu=v3, the offset is checked on one widened copy and used through another. */
__noinline int byte_at(struct xdp_md *ctx, int offset)
{
    PACKET;
    if (offset < 0 || offset > 100)
        return 0;
    return at + offset + 1 > end ? 0 : at[offset];
}

SEC("xdp") int int_argument(struct xdp_md *ctx)
{
    return byte_at(ctx, chosen) + byte_at(ctx, bpf_xdp_get_buff_len(ctx) - 100) +
           byte_at(ctx, -signed_choice);
}

SEC("xdp") int remainder_index(struct xdp_md *ctx)
{
    squares[1] = 5;
    return squares[chosen % 3];
}

/* Given both a quotient and a remainder, clang multiplies and subtracts. */
SEC("xdp") int digits(struct xdp_md *ctx)
{
#pragma nounroll
    for (__u32 number = chosen * 1111 + 2; number; number /= 10)
        squares[number % 10]++;
    return 10 * squares[7] + squares[9];
}

SEC("xdp") int wide_remainder(struct xdp_md *ctx)
{
    __u64 number = bpf_xdp_get_buff_len(ctx);
    squares[8] = 100;
    return squares[number % 20] + number / 20;
}

char LICENSE[] SEC("license") = "GPL";
