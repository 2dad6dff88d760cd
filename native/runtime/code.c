#include "code.h"

#include "abi.h"
#include "memory.h"

#include <ubpf_int.h>

enum { OP_CALLX = 0x8d, FRAME_POINTER = 10 };

/* Marks the first instruction of a function in `costs`, until the checks are done. */
#define STARTS_FUNCTION 0x80000000u

static bool is_local_call(struct ub_instruction instruction)
{
    return instruction.opcode == UB_OP_CALL && instruction.src == UB_CALL_LOCAL;
}

static bool is_jump(struct ub_instruction instruction)
{
    uint8_t class = instruction.opcode & EBPF_CLS_MASK;
    return (class == EBPF_CLS_JMP || class == EBPF_CLS_JMP32) && instruction.opcode != UB_OP_CALL &&
           instruction.opcode != EBPF_OP_EXIT;
}

static bool falls_through(uint8_t opcode)
{
    return opcode != EBPF_OP_EXIT && opcode != EBPF_OP_JA && opcode != EBPF_OP_JA32;
}

static int64_t target_of(struct ub_instruction instruction, uint32_t pc)
{
    bool far = instruction.opcode == EBPF_OP_JA32 || instruction.opcode == UB_OP_CALL;
    return (int64_t)pc + 1 + (far ? instruction.imm : instruction.offset);
}

static const char *check_instruction(struct ub_instruction instruction)
{
    uint8_t class = instruction.opcode & EBPF_CLS_MASK;
    bool atomic = class == EBPF_CLS_STX && (instruction.opcode & 0xe0) == EBPF_MODE_ATOMIC;
    bool writes_dst = class <= EBPF_CLS_LDX || class == EBPF_CLS_ALU || class == EBPF_CLS_ALU64;
    bool writes_src = atomic && (instruction.imm & EBPF_ATOMIC_OP_FETCH) &&
                      instruction.imm != EBPF_ATOMIC_OP_CMPXCHG;

    if (instruction.opcode == OP_CALLX)
        return "a call through a register (callx) is not supported";
    if (instruction.opcode == UB_OP_CALL && instruction.src > UB_CALL_LOCAL)
        return "calls to kernel functions (kfuncs) are not supported";
    if (class == EBPF_CLS_LD && instruction.opcode != UB_OP_LDDW && instruction.opcode)
        return "legacy packet loads are not supported";
    if ((writes_dst && instruction.dst == FRAME_POINTER) ||
        (writes_src && instruction.src == FRAME_POINTER))
        return "r10 is read-only";
    if (instruction.opcode == UB_OP_LDDW &&
        (instruction.src == UB_LDDW_MAP || instruction.src == UB_LDDW_MAP_VALUE))
        instruction.src = 0;

    /* uBPF has a table of the fields that each opcode allows. */
    struct ebpf_inst same;
    char *message = NULL;
    memcpy(&same, &instruction, sizeof(same));
    bool valid = instruction.opcode && ubpf_is_valid_instruction(same, &message);
    ub_free(message);
    return valid ? NULL : "this is not a BPF instruction";
}

static uint32_t function_end(const uint32_t *costs, uint32_t count, uint32_t start)
{
    uint32_t end = start + 1;
    while (end < count && !(costs[end] & STARTS_FUNCTION))
        end++;
    return end;
}

static const char *check_function(const struct ub_instruction *code, uint32_t start, uint32_t end,
                                  uint32_t *at)
{
    for (*at = start; *at < end; ++*at) {
        struct ub_instruction instruction = code[*at];
        const char *flaw = check_instruction(instruction);
        if (flaw)
            return flaw;
        int64_t target = target_of(instruction, *at);
        if (is_jump(instruction) && (target < start || target >= end))
            return "this jump leaves its function";
        if (is_jump(instruction) && !code[target].opcode)
            return "this jump lands inside an instruction";
        if (is_jump(instruction) && target == *at)
            return "this loop has no way out";
        if (instruction.opcode == UB_OP_LDDW) {
            struct ub_instruction half = *at + 1 < end ? code[*at + 1] : instruction;
            if (half.opcode || half.dst || half.src || half.offset)
                return "this 64-bit load lacks its second half";
            ++*at;
        }
    }
    *at = end - 1;
    return falls_through(code[*at].opcode) ? "the function runs past its last instruction" : NULL;
}

const char *ub_code_check(const struct ub_instruction *code, uint32_t count, uint32_t *costs,
                          uint32_t *at)
{
    *at = 0;
    if (!count || count > UB_MAX_INSTRUCTIONS)
        return "a program has from 1 to 65535 instructions";
    for (; *at < count; ++*at) {
        int64_t target = target_of(code[*at], *at);
        if (is_local_call(code[*at]) && (target < 0 || target >= count))
            return "this call leaves the program";
        if (is_local_call(code[*at]))
            costs[target] = STARTS_FUNCTION;
    }

    /* Until the last loop, the upper half of its first cost holds the length of a function. */
    for (uint32_t start = 0, end = 0; start < count; start = end) {
        end = function_end(costs, count, start);
        const char *flaw = check_function(code, start, end, at);
        if (flaw)
            return flaw;
        costs[start] = (end - start) << 16;
    }
    for (uint32_t pc = 0; pc < count; pc++) {
        int64_t target = target_of(code[pc], pc);
        if (is_local_call(code[pc]))
            costs[pc] |= costs[target] >> 16;
        else if (is_jump(code[pc]) && target < pc)
            costs[pc] |= pc - target + 1;
    }
    for (uint32_t pc = 0; pc < count; pc++)
        costs[pc] &= 0xffff;
    return NULL;
}
