/* Virtio 1.x over MMIO or PCI, with split queues.
 * Buffers are given by physical address. The image and free frames are mapped one to one. */
#pragma once

#include "port.h"
#include "text.h"

enum { VIRTIO_NET = 1, VIRTIO_CONSOLE = 3 };
enum { VIRTQ_SMALL = 32, VIRTQ_LARGE = 256 };

struct virtio {
    const struct virtio_transport *transport;
    volatile void *registers;
    unsigned line;
    /* On PCI, these lie apart. A queue's copy of the device has that queue's doorbell. */
    volatile uint8_t *interrupt_status;
    volatile uint16_t *doorbell;
    uint32_t doorbell_spacing;
};

struct virtq {
    struct virtq_descriptor {
        uint64_t address;
        uint32_t size;
        uint16_t flags;
        uint16_t next;
    } *descriptors;
    struct virtq_rings {
        struct {
            uint16_t flags;
            uint16_t index;
            uint16_t ring[VIRTQ_LARGE + 1];
        } available;
        struct {
            uint16_t flags;
            uint16_t index;
            struct {
                uint32_t descriptor;
                uint32_t size;
            } ring[VIRTQ_LARGE];
        } used;
    } *rings;
    uint16_t last; /* its size is a power of two, so this is also a mask */
    uint16_t offered;
    uint16_t taken;
    uint16_t number;
    struct virtio device;
};

struct virtio_transport {
    const char *name;
    bool (*find)(struct virtio *device, const char *command_line, uint32_t type, size_t skip);
    void (*set_status)(const struct virtio *device, uint8_t status);
    void (*set_features)(const struct virtio *device, uint64_t features);
    void (*add_queue)(struct virtq *queue);
    void (*notify)(const struct virtq *queue);
    void (*acknowledge)(const struct virtio *device);
};

extern const struct virtio_transport virtio_mmio, virtio_pci;
/* Those that this image has, and then NULL. */
extern const struct virtio_transport *const guest_transports[];

/* Finds a device of a type, after skipping some, and greets it. `features` are those below bit 32.
 */
bool virtio_open(struct virtio *device, const char *command_line, uint32_t type, size_t skip,
                 uint32_t features);
/* Takes two frames. The queue starts without interrupts. */
void virtio_add_queue(struct virtio device, struct virtq *queue, uint16_t number, uint16_t size);
void virtio_start(struct virtio device);

void virtq_offer(struct virtq *queue, uint16_t descriptor, const void *buffer, uint32_t size,
                 bool device_writes);
/* Offers a request and room for its reply. There can be only one at a time. */
void virtq_offer_pair(struct virtq *queue, const void *request, uint32_t request_size, void *reply,
                      uint32_t reply_size);
/* Shows the device what was offered, and notifies it if it wants that. */
void virtq_publish(struct virtq *queue);
/* Takes back a buffer that the device is done with. */
bool virtq_take(struct virtq *queue, uint16_t *descriptor, uint32_t *size);
/* Has the next such buffer end machine_idle. Returns false if there is one already.
 * Acknowledge the device first, and not again before machine_idle. */
bool virtq_watch(struct virtq *queue);
void virtq_ignore(struct virtq *queue);
void virtio_acknowledge(struct virtio device);

/* A queue that the device fills, and whose buffers are read one at a time. */
struct virtio_input {
    struct virtq queue;
    uint8_t *buffers;
    uint32_t size;
    uint16_t lent; /* the buffer that is being read, or VIRTQ_SMALL */
    bool refilled; /* since the device was last told */
};

void virtio_input_start(struct virtio_input *input, void *buffers, uint32_t size_of_each);
/* Gives back the last buffer and returns the next. If there is none and `before_sleep` is set,
 * the next to come will end machine_idle. */
struct ub_span virtio_input_next(struct virtio_input *input, bool before_sleep);
