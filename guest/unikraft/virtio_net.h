/* The pipeline's network cards. They give the port its unibpf_port_net functions. */
#pragma once

#include <stdbool.h>

/* Turns on the interrupts of the queues that the runtime has tried to take from since last time.
 * Returns false if one has a frame already. */
bool virtio_net_watch(void);
void virtio_net_ignore(void);
