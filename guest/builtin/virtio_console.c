#include "virtio_console.h"

#include "memory.h"
#include "virtio.h"

static struct virtq transmit;
static struct virtio_input receive;
static uint8_t input[VIRTQ_SMALL][4096]; /* QEMU reads no more than that at a time */
static char output[32 << 10];

bool virtio_console_open(const char *command_line)
{
    struct virtio device;
    if (!virtio_open(&device, command_line, VIRTIO_CONSOLE, 0, 0))
        return false;
    virtio_add_queue(device, &receive.queue, 0, VIRTQ_SMALL);
    virtio_add_queue(device, &transmit, 1, VIRTQ_SMALL);
    virtio_start(device);
    virtio_input_start(&receive, input, sizeof(input[0]));
    return true;
}

struct ub_span virtio_console_read(bool before_sleep)
{
    return virtio_input_next(&receive, before_sleep);
}

void virtio_console_write(const char *text, size_t size)
{
    while (size) {
        uint16_t descriptor = 0;
        uint32_t written = 0;
        size_t piece = ub_min(size, sizeof(output));
        memcpy(output, text, piece);
        virtq_offer(&transmit, 0, output, piece, false);
        virtq_publish(&transmit);
        /* A console port never waits for the socket's reader, so this is brief. */
        while (!virtq_take(&transmit, &descriptor, &written)) {
        }
        text += piece;
        size -= piece;
    }
}
