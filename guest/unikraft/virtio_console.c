#include "virtio_console.h"

#include <errno.h>
#include <uk/errptr.h>
#include <virtio/virtio_bus.h>
#include <virtio/virtio_ids.h>

#include "memory.h"
#include "sleep.h"

enum { RECEIVE, TRANSMIT, QUEUES };

static struct virtqueue *queues[QUEUES];
/* The image is contiguous in physical memory, so each of these needs one descriptor. */
static uint8_t input[16][4096]; /* QEMU reads no more than that at a time */
static char output[32 << 10];

static void offer(int queue, void *buffer, size_t size)
{
    struct uk_sglist list;
    struct uk_sglist_seg segment;
    uk_sglist_init(&list, 1, &segment);
    uk_sglist_append(&list, buffer, size);
    virtqueue_buffer_enqueue(queues[queue], buffer, &list, queue == TRANSMIT, queue == RECEIVE);
    virtqueue_host_notify(queues[queue]);
}

bool virtio_console_is_present(void)
{
    return queues[TRANSMIT];
}

struct ub_span virtio_console_read(void)
{
    static void *lent;
    uint32_t size = 0;
    if (lent)
        offer(RECEIVE, lent, sizeof(input[0]));
    lent = NULL;
    virtqueue_buffer_dequeue(queues[RECEIVE], &lent, &size);
    return (struct ub_span){lent, ub_min(size, sizeof(input[0]))};
}

void virtio_console_write(const char *text, size_t size)
{
    while (size) {
        void *sent = NULL;
        size_t piece = ub_min(size, sizeof(output));
        offer(TRANSMIT, memcpy(output, text, piece), piece);
        /* A console port never waits for the socket's reader, so this is brief. */
        while (virtqueue_buffer_dequeue(queues[TRANSMIT], &sent, NULL) < 0)
            ukarch_spinwait();
        text += piece;
        size -= piece;
    }
}

static int add_device(struct virtio_dev *device)
{
    uint16_t sizes[QUEUES];
    if (queues[RECEIVE])
        return -EBUSY;
    device->features = virtio_feature_get(device) & (uint64_t)1 << VIRTIO_F_VERSION_1;
    virtio_feature_set(device);
    if (virtio_find_vqs(device, QUEUES, sizes) != QUEUES)
        return -ENODEV;
    for (int i = 0; i < QUEUES; i++) {
        struct virtqueue *queue = virtio_vqueue_setup(
            device, i, sizes[i], i == RECEIVE ? sleep_interrupt : NULL, uk_alloc_get_default());
        if (PTRISERR(queue))
            return PTR2ERR(queue);
        queues[i] = queue;
    }
    virtqueue_intr_disable(queues[TRANSMIT]);
    virtqueue_intr_enable(queues[RECEIVE]);
    virtio_dev_drv_up(device);
    for (size_t i = 0; i < ub_min(UB_COUNT(input), sizes[RECEIVE]); i++)
        offer(RECEIVE, input[i], sizeof(input[i]));
    return 0;
}

static const struct virtio_dev_id ids[] = {{VIRTIO_ID_CONSOLE}, {VIRTIO_ID_INVALID}};
static struct virtio_driver driver = {.dev_ids = ids, .add_dev = add_device};
VIRTIO_BUS_REGISTER_DRIVER(&driver);
