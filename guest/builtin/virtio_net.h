/* One virtio network card, polled. */
#pragma once

#include "text.h"

enum { NET_FRAME = 1536 };

bool virtio_net_open(const char *command_line);
/* The next frame, which is valid until the next call. If it is empty, the next one to come will
 * end machine_idle. */
struct ub_span virtio_net_receive(void);
/* Room for one frame, which virtio_net_send then sends. */
uint8_t *virtio_net_buffer(void);
void virtio_net_send(size_t size);
