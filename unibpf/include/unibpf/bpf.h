/* The one header that a program needs: Linux's and libbpf's, plus UniBPF's own additions. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <unibpf/contexts.h>
#include <unibpf/helper_ids.h>

/* Adds zeroed space at each end of a `bpffilter` program's packet, or removes some if the amount
 * is negative. Returns 0 or -EINVAL. Pointers into the packet must be read again afterwards. */
static long (*const bpf_packet_add_space)(int head,
                                          int tail) = (void *)UNIBPF_FUNC_packet_add_space;
