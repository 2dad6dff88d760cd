/* Virtio network cards, polled. They read and write their user's own buffers. */
#pragma once

#include "port.h"

struct virtio_net;

/* The VM's card with this index, or NULL. Each can be opened once. */
struct virtio_net *virtio_net_open(const char *command_line, size_t index);
/* These two are as unibpf_port_net_lend and unibpf_port_net_take. */
size_t virtio_net_lend(struct virtio_net *card, enum unibpf_direction direction,
                       const struct unibpf_frame *frames, size_t count);
size_t virtio_net_take(struct virtio_net *card, enum unibpf_direction direction,
                       struct unibpf_frame *frames, size_t count);
/* As machine_idle, but it also ends for a frame that someone has tried to take since last time. */
void virtio_net_idle(uint64_t ns);
