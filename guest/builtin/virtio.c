#include "virtio.h"

#include "frames.h"
#include "machine.h"
#include "memory.h"

enum { ACKNOWLEDGED = 1, HAS_DRIVER = 2, DRIVER_OK = 4, FEATURES_OK = 8 };
enum { DESCRIPTOR_CHAINED = 1, DESCRIPTOR_WRITABLE = 2 };
enum { NO_INTERRUPT = 1, NO_NOTIFICATION = 1 };

bool virtio_open(struct virtio *device, const char *command_line, uint32_t type, size_t skip,
                 uint32_t features)
{
    const uint64_t version_1 = (uint64_t)1 << 32;
    for (size_t i = 0; guest_transports[i]; i++) {
        const struct virtio_transport *transport = device->transport = guest_transports[i];
        if (!transport->find(device, command_line, type, skip))
            continue;
        transport->set_status(device, 0);
        transport->set_status(device, ACKNOWLEDGED | HAS_DRIVER);
        transport->set_features(device, version_1 | features);
        transport->set_status(device, ACKNOWLEDGED | HAS_DRIVER | FEATURES_OK);
        machine_wake_on(device->line);
        return true;
    }
    return false;
}

void virtio_add_queue(struct virtio device, struct virtq *queue, uint16_t number, uint16_t size)
{
    *queue = (struct virtq){frames_take(), frames_take(), size - 1, .number = number, device};
    if (!queue->descriptors || !queue->rings)
        panic("there is no memory for a device's queue");
    virtq_ignore(queue);
    device.transport->add_queue(queue);
}

void virtio_start(struct virtio device)
{
    device.transport->set_status(&device, ACKNOWLEDGED | HAS_DRIVER | FEATURES_OK | DRIVER_OK);
}

static void append(struct virtq *queue, uint16_t descriptor)
{
    queue->rings->available.ring[queue->offered++ & queue->last] = descriptor;
}

void virtq_offer(struct virtq *queue, uint16_t descriptor, const void *buffer, uint32_t size,
                 bool device_writes)
{
    queue->descriptors[descriptor] =
        (struct virtq_descriptor){(uintptr_t)buffer, size, device_writes ? DESCRIPTOR_WRITABLE : 0};
    append(queue, descriptor);
}

void virtq_offer_pair(struct virtq *queue, const void *request, uint32_t request_size, void *reply,
                      uint32_t reply_size)
{
    queue->descriptors[0] =
        (struct virtq_descriptor){(uintptr_t)request, request_size, DESCRIPTOR_CHAINED, 1};
    queue->descriptors[1] =
        (struct virtq_descriptor){(uintptr_t)reply, reply_size, DESCRIPTOR_WRITABLE};
    append(queue, 0);
}

void virtq_publish(struct virtq *queue)
{
    __atomic_store_n(&queue->rings->available.index, queue->offered, __ATOMIC_RELEASE);
    /* The device clears its flag and then reads the index, so one of us sees the other. */
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (!(__atomic_load_n(&queue->rings->used.flags, __ATOMIC_RELAXED) & NO_NOTIFICATION))
        queue->device.transport->notify(queue);
}

static bool is_empty(const struct virtq *queue)
{
    return __atomic_load_n(&queue->rings->used.index, __ATOMIC_ACQUIRE) == queue->taken;
}

bool virtq_take(struct virtq *queue, uint16_t *descriptor, uint32_t *size)
{
    if (is_empty(queue))
        return false;
    *descriptor = queue->rings->used.ring[queue->taken & queue->last].descriptor & queue->last;
    *size = queue->rings->used.ring[queue->taken++ & queue->last].size;
    return true;
}

bool virtq_watch(struct virtq *queue)
{
    __atomic_store_n(&queue->rings->available.flags, 0, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return is_empty(queue);
}

void virtq_ignore(struct virtq *queue)
{
    __atomic_store_n(&queue->rings->available.flags, NO_INTERRUPT, __ATOMIC_RELAXED);
}

void virtio_acknowledge(struct virtio device)
{
    device.transport->acknowledge(&device);
}

static uint8_t *buffer_of(const struct virtio_input *input, uint16_t descriptor)
{
    return input->buffers + (size_t)(descriptor % VIRTQ_SMALL) * input->size;
}

void virtio_input_start(struct virtio_input *input, void *buffers, uint32_t size_of_each)
{
    input->buffers = buffers;
    input->size = size_of_each;
    input->lent = VIRTQ_SMALL;
    for (int i = 0; i < VIRTQ_SMALL; i++)
        virtq_offer(&input->queue, i, buffer_of(input, i), input->size, true);
    virtq_watch(&input->queue);
    virtq_publish(&input->queue);
}

struct ub_span virtio_input_next(struct virtio_input *input, bool before_sleep)
{
    struct virtq *queue = &input->queue;
    uint32_t size = 0;
    if (input->lent != VIRTQ_SMALL) {
        virtq_offer(queue, input->lent, buffer_of(input, input->lent), input->size, true);
        input->refilled = true;
        input->lent = VIRTQ_SMALL;
    }
    if (!virtq_take(queue, &input->lent, &size)) {
        /* QEMU stops reading when it runs out of buffers, until it is told of more. */
        if (input->refilled)
            virtq_publish(queue);
        input->refilled = false;
        if (before_sleep)
            virtio_acknowledge(queue->device);
        virtq_take(queue, &input->lent, &size);
    }
    return (struct ub_span){buffer_of(input, input->lent), ub_min(size, input->size)};
}
