/* A helper that Linux has keeps Linux's id. These are UniBPF's own, far above Linux's range. */
#pragma once

enum unibpf_func_id {
    UNIBPF_FUNC_packet_add_space = 0x10000,
    UNIBPF_FUNC_map_get,
    UNIBPF_FUNC_map_put,
    UNIBPF_FUNC_map_del,
    UNIBPF_FUNC_get_addr,
    UNIBPF_FUNC_probe_read,
    UNIBPF_FUNC_time_get_ns,
    UNIBPF_FUNC_puts,
    UNIBPF_FUNC_notify,
    UNIBPF_FUNC_get_ret_addr,
};
