/* A helper that Linux has keeps Linux's id. These are UniBPF's own, far above Linux's range. */
#pragma once

enum unibpf_func_id {
    UNIBPF_FUNC_packet_add_space = 0x10000,
};
