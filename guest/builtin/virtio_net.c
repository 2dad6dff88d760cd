#include "virtio_net.h"

#include "memory.h"
#include "virtio.h"

enum { NET_DEVICE = 1, HEADER = 12 };

static struct virtq transmit;
static struct virtio_input receive;
static uint8_t input[VIRTQ_SIZE][HEADER + NET_FRAME];
static uint8_t output[VIRTQ_SIZE][HEADER + NET_FRAME]; /* the headers stay zero */

bool virtio_net_open(const char *command_line)
{
    struct virtio device;
    if (!virtio_open(&device, command_line, NET_DEVICE))
        return false;
    virtio_add_queue(device, &receive.queue, 0);
    virtio_add_queue(device, &transmit, 1);
    transmit.available.flags = VIRTQ_NO_INTERRUPT;
    virtio_start(device);
    virtio_input_start(&receive, input, sizeof(input[0]));
    return true;
}

struct ub_span virtio_net_receive(void)
{
    struct ub_span buffer = virtio_input_next(&receive, true);
    size_t header = ub_min(buffer.size, HEADER);
    return (struct ub_span){buffer.start + header, buffer.size - header};
}

/* QEMU sends in order, so the oldest buffer is the first to be free. */
uint8_t *virtio_net_buffer(void)
{
    uint16_t descriptor = 0;
    uint32_t size = 0;
    while ((uint16_t)(transmit.available.index - transmit.taken) == VIRTQ_SIZE)
        virtq_take(&transmit, &descriptor, &size);
    return output[transmit.available.index % VIRTQ_SIZE] + HEADER;
}

void virtio_net_send(size_t size)
{
    uint16_t descriptor = transmit.available.index % VIRTQ_SIZE;
    virtq_offer(&transmit, descriptor, output[descriptor], HEADER + size, false);
    virtq_notify(&transmit);
}
