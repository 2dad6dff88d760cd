/* These cards bypass uknetdev. Its driver notifies the device of each frame, refuses a full frame
 * with a VLAN tag, and stops receiving for good after a ring's worth of frames that it refuses. */
#include "virtio_net.h"

#include <uk/errptr.h>
#include <virtio/virtio_bus.h>
#include <virtio/virtio_ids.h>

#include "memory.h"
#include "sleep.h"
#include "start.h"

/* With merged buffers a long frame spills into several. Otherwise QEMU drops it without a word. */
enum { MERGE_BUFFERS = 15, ANY_LAYOUT = 27, OWN_ID = 0x7542 };

struct __packed header {
    uint8_t offloads[10];
    uint16_t buffers;
};

struct loan {
    struct unibpf_frame frame;
    struct loan *next_free;
};

struct lane {
    struct virtqueue *queue;
    bool awaited;
    uint16_t spilled; /* buffers still to come of a frame that was too long */
    struct loan *free;
    struct loan loans[UNIBPF_MAX_LENT];
};

/* Virtio numbers a card's queues as port.h does its directions. */
static struct card {
    struct virtio_dev *device;
    struct lane *lanes;
} cards[UNIBPF_MAX_DEVICES];

static bool start_lane(struct virtio_dev *device, struct lane *lane, int number, uint16_t size)
{
    lane->queue =
        virtio_vqueue_setup(device, number, size, sleep_interrupt, uk_alloc_get_default());
    if (PTRISERR(lane->queue))
        return false;
    virtqueue_intr_disable(lane->queue);
    for (struct loan *loan = lane->loans; loan < lane->loans + ub_min(size, UNIBPF_MAX_LENT);
         loan++) {
        loan->next_free = lane->free;
        lane->free = loan;
    }
    return true;
}

bool unibpf_port_net_open(uint32_t number)
{
    struct virtio_dev *device = cards[number].device;
    struct lane *lanes = device ? ub_allocate(2 * sizeof(*lanes)) : NULL;
    uint16_t sizes[2];
    if (!lanes)
        return false;
    device->features = virtio_feature_get(device) &
                       (1ULL << MERGE_BUFFERS | 1ULL << ANY_LAYOUT | 1ULL << VIRTIO_F_VERSION_1);
    virtio_feature_set(device);
    if (!(device->features >> MERGE_BUFFERS & 1) || virtio_find_vqs(device, 2, sizes) != 2 ||
        !start_lane(device, &lanes[0], 0, sizes[0]) ||
        !start_lane(device, &lanes[1], 1, sizes[1])) {
        ub_free(lanes);
        return false;
    }
    virtio_dev_drv_up(device);
    cards[number].lanes = lanes;
    return true;
}

size_t unibpf_port_net_lend(uint32_t device, enum unibpf_direction direction,
                            const struct unibpf_frame *frames, size_t count)
{
    struct lane *lane = &cards[device].lanes[direction];
    size_t lent = 0;
    for (; lent < count && lane->free; lent++) {
        struct loan *loan = lane->free;
        struct header *header = (struct header *)frames[lent].data - 1;
        struct uk_sglist list;
        struct uk_sglist_seg segment;
        lane->free = loan->next_free;
        loan->frame = frames[lent];
        *header = (struct header){0};
        uk_sglist_init(&list, 1, &segment);
        uk_sglist_append(&list, header, sizeof(*header) + loan->frame.size);
        virtqueue_buffer_enqueue(lane->queue, loan, &list, direction == UNIBPF_SEND,
                                 direction == UNIBPF_RECEIVE);
    }
    if (lent)
        virtqueue_host_notify(lane->queue);
    return lent;
}

static uint32_t received_size(struct lane *lane, const uint8_t *data, uint32_t written)
{
    if (lane->spilled) {
        lane->spilled--;
        return UNIBPF_NO_FRAME;
    }
    /* The header lies in a box, so the worst that a false one can do is to lose some frames. */
    lane->spilled = (((const struct header *)data)[-1].buffers - 1U) % UNIBPF_MAX_LENT;
    return lane->spilled ? UNIBPF_TOO_LONG : written - ub_min(written, sizeof(struct header));
}

size_t unibpf_port_net_take(uint32_t device, enum unibpf_direction direction,
                            struct unibpf_frame *frames, size_t count)
{
    struct lane *lane = &cards[device].lanes[direction];
    struct loan *loan = NULL;
    uint32_t written = 0;
    size_t taken = 0;
    lane->awaited = true;
    for (; taken < count && virtqueue_buffer_dequeue(lane->queue, (void **)&loan, &written) >= 0;
         taken++) {
        frames[taken] = loan->frame;
        if (direction == UNIBPF_RECEIVE)
            frames[taken].size = received_size(lane, loan->frame.data, written);
        loan->next_free = lane->free;
        lane->free = loan;
    }
    return taken;
}

bool virtio_net_watch(void)
{
    bool quiet = true;
    for (struct card *card = cards; card < cards + UB_COUNT(cards); card++)
        for (int i = 0; card->lanes && i < 2; i++) {
            quiet &= !card->lanes[i].awaited || !virtqueue_intr_enable(card->lanes[i].queue);
            card->lanes[i].awaited = false;
        }
    return quiet;
}

void virtio_net_ignore(void)
{
    for (struct card *card = cards; card < cards + UB_COUNT(cards); card++)
        for (int i = 0; card->lanes && i < 2; i++)
            virtqueue_intr_disable(card->lanes[i].queue);
}

int __real_virtio_bus_register_device(struct virtio_dev *device);

/* The linker sends each new device through here. A card of the pipeline gets another type, so that
 * Unikraft's own driver, and with it lwIP, never sees it. */
int __wrap_virtio_bus_register_device(struct virtio_dev *device)
{
    static size_t seen;
    if (device->id.virtio_device_id == VIRTIO_ID_NET) {
        unsigned number = command_line_card(seen++) - '0';
        if (number < UNIBPF_MAX_DEVICES && !cards[number].device) {
            cards[number].device = device;
            device->id.virtio_device_id = OWN_ID;
        }
    }
    return __real_virtio_bus_register_device(device);
}

/* A card waits until a pipeline opens it. */
static int add_device(struct virtio_dev *device)
{
    return 0;
}

static const struct virtio_dev_id ids[] = {{OWN_ID}, {VIRTIO_ID_INVALID}};
static struct virtio_driver driver = {.dev_ids = ids, .add_dev = add_device};
VIRTIO_BUS_REGISTER_DRIVER(&driver);
