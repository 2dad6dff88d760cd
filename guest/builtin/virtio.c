#include "virtio.h"

#include "frames.h"
#include "machine.h"
#include "memory.h"

/* Registers, as indexes of 32-bit words. */
enum {
    VERSION = 0x04 / 4,
    DEVICE_TYPE = 0x08 / 4,
    DRIVER_FEATURES = 0x20 / 4,
    DRIVER_FEATURES_SELECT = 0x24 / 4,
    QUEUE_SELECT = 0x30 / 4,
    QUEUE_SIZE = 0x38 / 4,
    QUEUE_READY = 0x44 / 4,
    QUEUE_NOTIFY = 0x50 / 4,
    INTERRUPT_ACKNOWLEDGE = 0x64 / 4,
    STATUS = 0x70 / 4,
    QUEUE_DESCRIPTORS = 0x80 / 4,
    QUEUE_AVAILABLE = 0x90 / 4,
    QUEUE_USED = 0xa0 / 4,
};

enum { ACKNOWLEDGED = 1, HAS_DRIVER = 2, DRIVER_OK = 4, FEATURES_OK = 8 };
enum { DESCRIPTOR_CHAINED = 1, DESCRIPTOR_WRITABLE = 2 };
enum { NO_INTERRUPT = 1, NO_NOTIFICATION = 1 };

/* QEMU words each device as virtio_mmio.device=512@0xADDRESS:LINE. */
static bool parse_device(struct ub_span word, struct virtio *device, uint64_t *line)
{
    uint32_t address = 0;
    if (!ub_take_prefix(&word, "virtio_mmio.device=512@0x") || word.size < 10 ||
        !ub_parse_hex((struct ub_span){word.start, 8}, (uint8_t *)&address))
        return false;
    device->registers = (volatile uint32_t *)(uintptr_t)__builtin_bswap32(address);
    return ub_parse_decimal((struct ub_span){word.start + 9, word.size - 9}, line);
}

bool virtio_open(struct virtio *device, const char *command_line, uint32_t type, size_t skip,
                 uint32_t features)
{
    for (struct ub_span rest = ub_string(command_line, SIZE_MAX); rest.size;) {
        uint64_t line = 0;
        if (!parse_device(ub_take_word(&rest), device, &line) ||
            device->registers[DEVICE_TYPE] != type || device->registers[VERSION] != 2 || skip--)
            continue;
        device->registers[STATUS] = 0;
        device->registers[STATUS] = ACKNOWLEDGED | HAS_DRIVER;
        device->registers[DRIVER_FEATURES_SELECT] = 0;
        device->registers[DRIVER_FEATURES] = features;
        /* Bit 32 is VIRTIO_F_VERSION_1. */
        device->registers[DRIVER_FEATURES_SELECT] = 1;
        device->registers[DRIVER_FEATURES] = 1;
        device->registers[STATUS] = ACKNOWLEDGED | HAS_DRIVER | FEATURES_OK;
        machine_wake_on(line);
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
    device.registers[QUEUE_SELECT] = number;
    device.registers[QUEUE_SIZE] = size;
    /* The upper halves of these addresses stay zero. */
    device.registers[QUEUE_DESCRIPTORS] = (uintptr_t)queue->descriptors;
    device.registers[QUEUE_AVAILABLE] = (uintptr_t)&queue->rings->available;
    device.registers[QUEUE_USED] = (uintptr_t)&queue->rings->used;
    device.registers[QUEUE_READY] = 1;
}

void virtio_start(struct virtio device)
{
    device.registers[STATUS] = ACKNOWLEDGED | HAS_DRIVER | FEATURES_OK | DRIVER_OK;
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
        queue->device.registers[QUEUE_NOTIFY] = queue->number;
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
    device.registers[INTERRUPT_ACKNOWLEDGE] = 3;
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
