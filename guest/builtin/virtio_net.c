#include "virtio_net.h"

#include "frames.h"
#include "machine.h"
#include "memory.h"
#include "virtio.h"

enum { FRAMES_A_CARD = 5 };
/* A long frame then spills into more buffers. Otherwise QEMU would drop it without a word. */
enum { MERGE_BUFFERS = 1 << 15 };

struct __attribute__((packed)) header {
    uint8_t offloads[10];
    uint16_t buffers;
};

struct lane {
    struct virtq queue;
    bool awaited;
    uint16_t spilled; /* buffers still to come of a frame that was too long */
    uint16_t free_count;
    uint8_t free[VIRTQ_LARGE];
    uint32_t tags[VIRTQ_LARGE];
};

struct virtio_net {
    struct lane lanes[2]; /* virtio numbers its queues as port.h does its directions */
    struct virtio_net *next;
};

_Static_assert(sizeof(struct virtio_net) <= UNIBPF_PAGE, "a card's record takes one frame");

static struct virtio_net *cards;

struct virtio_net *virtio_net_open(const char *command_line, size_t index)
{
    struct virtio device;
    if (frames_free() < FRAMES_A_CARD ||
        !virtio_open(&device, command_line, VIRTIO_NET, index, MERGE_BUFFERS))
        return NULL;
    struct virtio_net *card = frames_take();
    for (size_t i = 0; i < UB_COUNT(card->lanes); i++) {
        struct lane *lane = &card->lanes[i];
        virtio_add_queue(device, &lane->queue, i, VIRTQ_LARGE);
        for (int descriptor = 0; descriptor < VIRTQ_LARGE; descriptor++)
            lane->free[lane->free_count++] = descriptor;
    }
    virtio_start(device);
    card->next = cards;
    cards = card;
    return card;
}

size_t virtio_net_lend(struct virtio_net *card, enum unibpf_direction direction,
                       const struct unibpf_frame *frames, size_t count)
{
    struct lane *lane = &card->lanes[direction];
    count = ub_min(count, lane->free_count);
    for (const struct unibpf_frame *frame = frames; frame < frames + count; frame++) {
        struct header *header = (struct header *)frame->data - 1;
        uint8_t descriptor = lane->free[--lane->free_count];
        if (direction == UNIBPF_SEND)
            *header = (struct header){0};
        lane->tags[descriptor] = frame->tag;
        virtq_offer(&lane->queue, descriptor, machine_physical(header),
                    sizeof(*header) + frame->size, direction == UNIBPF_RECEIVE);
    }
    if (count)
        virtq_publish(&lane->queue);
    return count;
}

static uint32_t received_size(struct lane *lane, uint16_t descriptor, uint32_t written)
{
    const struct virtq_descriptor *buffer = &lane->queue.descriptors[descriptor];
    if (lane->spilled) {
        lane->spilled--;
        return UNIBPF_NO_FRAME;
    }
    /* The header lies in a box, so the worst that a false one can do is to lose some frames. */
    uint16_t buffers = written < buffer->size ? 1 : ((struct header *)buffer->address)->buffers;
    lane->spilled = (buffers - 1U) % VIRTQ_LARGE;
    return lane->spilled ? UNIBPF_TOO_LONG : written - ub_min(written, sizeof(struct header));
}

size_t virtio_net_take(struct virtio_net *card, enum unibpf_direction direction,
                       struct unibpf_frame *frames, size_t count)
{
    struct lane *lane = &card->lanes[direction];
    uint16_t descriptor = 0;
    uint32_t written = 0;
    size_t taken = 0;
    lane->awaited = true;
    while (taken < count && virtq_take(&lane->queue, &descriptor, &written)) {
        uint32_t size = direction == UNIBPF_RECEIVE ? received_size(lane, descriptor, written) : 0;
        frames[taken++] = (struct unibpf_frame){.size = size, lane->tags[descriptor]};
        lane->free[lane->free_count++] = descriptor;
    }
    return taken;
}

void virtio_net_idle(uint64_t ns)
{
    bool quiet = true;
    /* All of them first: cards on PCI can share a line, which must fall before it can rise. */
    for (struct virtio_net *card = cards; card; card = card->next)
        virtio_acknowledge(card->lanes[0].queue.device);
    for (struct virtio_net *card = cards; card; card = card->next) {
        for (struct lane *lane = card->lanes; lane < card->lanes + UB_COUNT(card->lanes); lane++) {
            quiet &= !lane->awaited || virtq_watch(&lane->queue);
            lane->awaited = false;
        }
    }
    if (quiet)
        machine_idle(ns);
    for (struct virtio_net *card = cards; card; card = card->next)
        for (size_t i = 0; i < UB_COUNT(card->lanes); i++)
            virtq_ignore(&card->lanes[i].queue);
}
