/* Virtio 1.x over MMIO, with split queues in which each buffer is one descriptor.
 * Buffers are given by physical address: they lie in the image, which is mapped one to one. */
#pragma once

#include "port.h"

enum { VIRTQ_SIZE = 32 };

struct virtio {
    volatile uint32_t *registers;
};

struct virtq {
    _Alignas(16) struct {
        uint64_t address;
        uint32_t size;
        uint16_t flags;
        uint16_t next;
    } descriptors[VIRTQ_SIZE];
    struct {
        uint16_t flags;
        uint16_t index;
        uint16_t ring[VIRTQ_SIZE];
    } available;
    struct {
        uint16_t flags;
        uint16_t index;
        struct {
            uint32_t descriptor;
            uint32_t size;
        } ring[VIRTQ_SIZE];
    } used;
    uint16_t taken;
    uint16_t number;
    struct virtio device;
};

/* Finds the first device of a type among those that the command line names, and greets it. */
bool virtio_open(struct virtio *device, const char *command_line, uint32_t type);
void virtio_add_queue(struct virtio device, struct virtq *queue, uint16_t number);
void virtio_start(struct virtio device);
/* Rearms the interrupt. Look at the queues once more after this, and then sleep. */
void virtio_acknowledge(struct virtio device);

void virtq_offer(struct virtq *queue, uint16_t descriptor, const void *buffer, uint32_t size,
                 bool device_writes);
void virtq_notify(struct virtq *queue);
/* Takes back a buffer that the device is done with. */
bool virtq_take(struct virtq *queue, uint16_t *descriptor, uint32_t *size);
