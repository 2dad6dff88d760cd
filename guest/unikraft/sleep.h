/* Lets the runtime's thread sleep until the UART or one of its virtio queues has news. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct virtqueue;

/* The callback of each such queue. */
int sleep_interrupt(struct virtqueue *queue, void *data);
/* Forgets earlier interrupts. Look at the queues after this, and then sleep. */
void sleep_prepare(void);
/* Until an interrupt since sleep_prepare, or for this long; UINT64_MAX is for ever. */
void sleep_for(uint64_t ns);
