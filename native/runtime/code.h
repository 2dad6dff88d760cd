/* What every engine relies on in a program's instructions, whatever a verifier said of them. */
#pragma once

#include "text.h"

struct ub_instruction {
    uint8_t opcode;
    uint8_t dst : 4;
    uint8_t src : 4;
    int16_t offset;
    int32_t imm;
};

enum {
    UB_OP_LDDW = 0x18,
    UB_OP_CALL = 0x85,
    UB_CALL_HELPER = 0,
    UB_CALL_LOCAL = 1,
    UB_LDDW_MAP = 5,       /* imm is the index of a map */
    UB_LDDW_MAP_VALUE = 6, /* and the next imm is an offset into its first value */
};

/* Checks that each instruction is defined, that control stays inside its function, and that r10
 * is never written. Returns NULL, or what is wrong with instruction `*at`.
 *
 * Fills `costs`, which starts zeroed, with what each instruction takes from the budget: a backward
 * jump pays for the distance, and a local call for the callee's length. A run therefore executes
 * at most as many instructions as it paid for, plus the length of its entry function. */
const char *ub_code_check(const struct ub_instruction *code, uint32_t count, uint32_t *costs,
                          uint32_t *at);
