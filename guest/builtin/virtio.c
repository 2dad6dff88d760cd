#include "virtio.h"

#include "machine.h"
#include "text.h"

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
enum { DESCRIPTOR_WRITABLE = 2 };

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

void virtio_acknowledge(struct virtio device)
{
    device.registers[INTERRUPT_ACKNOWLEDGE] = 3;
}

void virtq_offer(struct virtq *queue, uint16_t descriptor, const void *buffer, uint32_t size,
                 bool device_writes)
{
    queue->descriptors[descriptor].address = (uintptr_t)buffer;
    queue->descriptors[descriptor].size = size;
    queue->descriptors[descriptor].flags = device_writes ? DESCRIPTOR_WRITABLE : 0;
    queue->available.ring[queue->available.index % VIRTQ_SIZE] = descriptor;
    __atomic_store_n(&queue->available.index, queue->available.index + 1, __ATOMIC_SEQ_CST);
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
