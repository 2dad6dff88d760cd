/* Virtio 1.x over MMIO, with split queues.
 * Buffers are given by physical address: they lie in the image, which is mapped one to one. */
#pragma once

#include "port.h"
#include "text.h"

enum { VIRTQ_SIZE = 32, VIRTQ_NO_INTERRUPT = 1 };

struct virtio {
    volatile uint32_t *registers;
};

struct virtq {
    _Alignas(16) struct virtq_descriptor {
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

void virtq_offer(struct virtq *queue, uint16_t descriptor, const void *buffer, uint32_t size,
                 bool device_writes);
/* Offers a request and room for its reply. There can be only one at a time. */
void virtq_offer_pair(struct virtq *queue, const void *request, uint32_t request_size, void *reply,
                      uint32_t reply_size);
void virtq_notify(struct virtq *queue);
/* Takes back a buffer that the device is done with. */
bool virtq_take(struct virtq *queue, uint16_t *descriptor, uint32_t *size);

/* A queue that the device fills, and whose buffers are read one at a time. */
struct virtio_input {
    struct virtq queue;
    uint8_t *buffers;
    uint32_t size;
    uint16_t lent; /* the buffer that is being read, or VIRTQ_SIZE */
    bool refilled; /* since the device was last told */
};

void virtio_input_start(struct virtio_input *input, void *buffers, uint32_t size_of_each);
/* Gives back the last buffer and returns the next. If there is none and `before_sleep` is set,
 * the next to come will end machine_idle. */
struct ub_span virtio_input_next(struct virtio_input *input, bool before_sleep);
