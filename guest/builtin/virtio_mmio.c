/* Virtio's registers in memory, at the addresses that the command line names. */
#include "virtio.h"

/* As indexes of 32-bit words. */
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

static volatile uint32_t *registers(const struct virtio *device)
{
    return device->registers;
}

/* QEMU words each device as virtio_mmio.device=512@0xADDRESS:LINE. */
static bool parse_device(struct ub_span word, struct virtio *device)
{
    uint32_t address = 0;
    uint64_t line = 0;
    if (!ub_take_prefix(&word, "virtio_mmio.device=512@0x") || word.size < 10 ||
        !ub_parse_hex((struct ub_span){word.start, 8}, (uint8_t *)&address) ||
        !ub_parse_decimal((struct ub_span){word.start + 9, word.size - 9}, &line))
        return false;
    device->registers = (volatile void *)(uintptr_t)__builtin_bswap32(address);
    device->line = line;
    return true;
}

static bool find(struct virtio *device, const char *command_line, uint32_t type, size_t skip)
{
    for (struct ub_span rest = ub_string(command_line, SIZE_MAX); rest.size;)
        if (parse_device(ub_take_word(&rest), device) && registers(device)[DEVICE_TYPE] == type &&
            registers(device)[VERSION] == 2 && !skip--)
            return true;
    return false;
}

static void set_status(const struct virtio *device, uint8_t status)
{
    registers(device)[STATUS] = status;
}

static void set_features(const struct virtio *device, uint64_t features)
{
    for (uint32_t half = 0; half < 2; half++) {
        registers(device)[DRIVER_FEATURES_SELECT] = half;
        registers(device)[DRIVER_FEATURES] = features >> 32 * half;
    }
}

static void add_queue(struct virtq *queue)
{
    volatile uint32_t *words = registers(&queue->device);
    words[QUEUE_SELECT] = queue->number;
    words[QUEUE_SIZE] = queue->last + 1;
    /* The upper halves of these addresses stay zero. */
    words[QUEUE_DESCRIPTORS] = (uintptr_t)queue->descriptors;
    words[QUEUE_AVAILABLE] = (uintptr_t)&queue->rings->available;
    words[QUEUE_USED] = (uintptr_t)&queue->rings->used;
    words[QUEUE_READY] = 1;
}

static void notify(const struct virtq *queue)
{
    registers(&queue->device)[QUEUE_NOTIFY] = queue->number;
}

static void acknowledge(const struct virtio *device)
{
    registers(device)[INTERRUPT_ACKNOWLEDGE] = 3;
}

const struct virtio_transport virtio_mmio = {
    "mmio", find, set_status, set_features, add_queue, notify, acknowledge,
};
