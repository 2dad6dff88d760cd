#include "virtio.h"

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

bool virtio_open(struct virtio *device, const char *command_line, uint32_t type)
{
    for (struct ub_span rest = ub_string(command_line, SIZE_MAX); rest.size;) {
        uint64_t line = 0;
        if (!parse_device(ub_take_word(&rest), device, &line) ||
            device->registers[DEVICE_TYPE] != type || device->registers[VERSION] != 2)
            continue;
        device->registers[STATUS] = 0;
        device->registers[STATUS] = ACKNOWLEDGED | HAS_DRIVER;
        /* The only feature that we take is bit 32, VIRTIO_F_VERSION_1. */
        device->registers[DRIVER_FEATURES_SELECT] = 1;
        device->registers[DRIVER_FEATURES] = 1;
        device->registers[STATUS] = ACKNOWLEDGED | HAS_DRIVER | FEATURES_OK;
        machine_wake_on(line);
        return true;
    }
    return false;
}

void virtio_add_queue(struct virtio device, struct virtq *queue, uint16_t number)
{
    queue->device = device;
    queue->number = number;
    device.registers[QUEUE_SELECT] = number;
    device.registers[QUEUE_SIZE] = VIRTQ_SIZE;
    /* The upper halves of these addresses stay zero. */
    device.registers[QUEUE_DESCRIPTORS] = (uintptr_t)queue->descriptors;
    device.registers[QUEUE_AVAILABLE] = (uintptr_t)&queue->available;
    device.registers[QUEUE_USED] = (uintptr_t)&queue->used;
    device.registers[QUEUE_READY] = 1;
}

void virtio_start(struct virtio device)
{
    device.registers[STATUS] = ACKNOWLEDGED | HAS_DRIVER | FEATURES_OK | DRIVER_OK;
}

static void publish(struct virtq *queue, uint16_t descriptor)
{
    queue->available.ring[queue->available.index % VIRTQ_SIZE] = descriptor;
    __atomic_store_n(&queue->available.index, queue->available.index + 1, __ATOMIC_SEQ_CST);
}

void virtq_offer(struct virtq *queue, uint16_t descriptor, const void *buffer, uint32_t size,
                 bool device_writes)
{
    queue->descriptors[descriptor] =
        (struct virtq_descriptor){(uintptr_t)buffer, size, device_writes ? DESCRIPTOR_WRITABLE : 0};
    publish(queue, descriptor);
}

void virtq_offer_pair(struct virtq *queue, const void *request, uint32_t request_size, void *reply,
                      uint32_t reply_size)
{
    queue->descriptors[0] =
        (struct virtq_descriptor){(uintptr_t)request, request_size, DESCRIPTOR_CHAINED, 1};
    queue->descriptors[1] =
        (struct virtq_descriptor){(uintptr_t)reply, reply_size, DESCRIPTOR_WRITABLE};
    publish(queue, 0);
}

void virtq_notify(struct virtq *queue)
{
    queue->device.registers[QUEUE_NOTIFY] = queue->number;
}

bool virtq_take(struct virtq *queue, uint16_t *descriptor, uint32_t *size)
{
    if (__atomic_load_n(&queue->used.index, __ATOMIC_ACQUIRE) == queue->taken)
        return false;
    *descriptor = queue->used.ring[queue->taken % VIRTQ_SIZE].descriptor % VIRTQ_SIZE;
    *size = queue->used.ring[queue->taken++ % VIRTQ_SIZE].size;
    return true;
}

static uint8_t *buffer_of(const struct virtio_input *input, uint16_t descriptor)
{
    return input->buffers + (size_t)(descriptor % VIRTQ_SIZE) * input->size;
}

void virtio_input_start(struct virtio_input *input, void *buffers, uint32_t size_of_each)
{
    input->buffers = buffers;
    input->size = size_of_each;
    input->lent = VIRTQ_SIZE;
    for (int i = 0; i < VIRTQ_SIZE; i++)
        virtq_offer(&input->queue, i, buffer_of(input, i), input->size, true);
    virtq_notify(&input->queue);
}

struct ub_span virtio_input_next(struct virtio_input *input, bool before_sleep)
{
    struct virtq *queue = &input->queue;
    uint32_t size = 0;
    if (input->lent != VIRTQ_SIZE) {
        virtq_offer(queue, input->lent, buffer_of(input, input->lent), input->size, true);
        input->refilled = true;
        input->lent = VIRTQ_SIZE;
    }
    if (!virtq_take(queue, &input->lent, &size)) {
        /* QEMU stops reading when it runs out of buffers, until it is told of more. */
        if (input->refilled)
            virtq_notify(queue);
        input->refilled = false;
        if (before_sleep)
            queue->device.registers[INTERRUPT_ACKNOWLEDGE] = 3;
        virtq_take(queue, &input->lent, &size);
    }
    return (struct ub_span){buffer_of(input, input->lent), ub_min(size, input->size)};
}
