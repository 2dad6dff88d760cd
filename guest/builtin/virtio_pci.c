/* Virtio's registers behind PCI, where a device's capabilities say which BAR has each block. */
#include "board.h"
#include "pci.h"
#include "virtio.h"

enum { VENDOR = 0x1af4, FIRST_MODERN_ID = 0x1040, SUBSYSTEM = 0x2c, CAPABILITIES = 0x34 };
enum { VENDOR_CAPABILITY = 9, COMMON = 1, DOORBELLS = 2, INTERRUPT_STATUS = 3 };

struct common {
    uint32_t device_features_select, device_features, driver_features_select, driver_features;
    uint16_t vector, queue_count;
    uint8_t status, generation;
    uint16_t queue_select, queue_size, queue_vector, queue_enable, queue_doorbell;
    /* The upper halves stay zero. */
    uint32_t queue_descriptors[2], queue_available[2], queue_used[2];
};

/* A transitional device has an older ID, and its type as its subsystem. */
static bool has_type(uint32_t function, uint32_t type)
{
    uint32_t ids = board_pci_read(function);
    uint32_t own = ids >> 16 >= FIRST_MODERN_ID ? (ids >> 16) - FIRST_MODERN_ID
                                                : board_pci_read(function + SUBSYSTEM) >> 16;
    return (uint16_t)ids == VENDOR && own == type;
}

/* Returns the address of the capability, or 0. */
static uint32_t capability(uint32_t function, uint8_t kind)
{
    for (uint8_t at = board_pci_read(function + CAPABILITIES); at;) {
        uint32_t head = board_pci_read(function + at);
        if ((uint8_t)head == VENDOR_CAPABILITY && head >> 24 == kind)
            return function + at;
        at = head >> 8;
    }
    return 0;
}

static volatile void *block(uint32_t function, uint8_t kind)
{
    uint32_t at = capability(function, kind);
    if (!at)
        panic("a virtio device on PCI has only the legacy interface");
    return (volatile void *)(pci_bar(function, board_pci_read(at + 4)) + board_pci_read(at + 8));
}

static bool find(struct virtio *device, const char *command_line, uint32_t type, size_t skip)
{
    /* An orchestrator's is for its guest agent, and it gives people the UART. */
    if (type == VIRTIO_CONSOLE)
        return false;
    for (const struct pci_function *each = pci_functions(); each->line; each++) {
        if (!has_type(each->address, type) || skip--)
            continue;
        device->registers = block(each->address, COMMON);
        device->interrupt_status = block(each->address, INTERRUPT_STATUS);
        device->doorbell = block(each->address, DOORBELLS);
        device->doorbell_spacing = board_pci_read(capability(each->address, DOORBELLS) + 16);
        device->line = each->line;
        pci_enable(each->address);
        return true;
    }
    return false;
}

static void set_status(const struct virtio *device, uint8_t status)
{
    volatile struct common *common = device->registers;
    common->status = status;
    while (!status && common->status) { /* a reset may take its time */
    }
}

static void set_features(const struct virtio *device, uint64_t features)
{
    volatile struct common *common = device->registers;
    for (uint32_t half = 0; half < 2; half++) {
        common->driver_features_select = half;
        common->driver_features = features >> 32 * half;
    }
}

static void add_queue(struct virtq *queue)
{
    volatile struct common *common = queue->device.registers;
    common->queue_select = queue->number;
    common->queue_size = queue->last + 1;
    common->queue_descriptors[0] = (uintptr_t)queue->descriptors;
    common->queue_available[0] = (uintptr_t)&queue->rings->available;
    common->queue_used[0] = (uintptr_t)&queue->rings->used;
    queue->device.doorbell += (size_t)common->queue_doorbell * queue->device.doorbell_spacing / 2;
    common->queue_enable = 1;
}

static void notify(const struct virtq *queue)
{
    *queue->device.doorbell = queue->number;
}

static void acknowledge(const struct virtio *device)
{
    (void)*device->interrupt_status;
}

const struct virtio_transport virtio_pci = {
    "pci", find, set_status, set_features, add_queue, notify, acknowledge,
};
