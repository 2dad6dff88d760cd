#include "virtio_console.h"

#include "machine.h"
#include "memory.h"
#include "virtio.h"

enum { CONSOLE_DEVICE = 3, NO_INTERRUPT = 1, NOTHING = VIRTQ_SIZE };

static struct virtq receive, transmit;
static uint8_t input[VIRTQ_SIZE][4096]; /* QEMU reads no more than that at a time */
static char output[32 << 10];
static uint16_t lent = NOTHING; /* the input buffer that the caller is reading */

void virtio_console_open(const char *command_line)
{
    struct virtio device;
    if (!virtio_open(&device, command_line, CONSOLE_DEVICE))
        panic("there is no virtio console on MMIO");
    virtio_add_queue(device, &receive, 0);
    virtio_add_queue(device, &transmit, 1);
    transmit.available.flags = NO_INTERRUPT;
    virtio_start(device);
    for (int i = 0; i < VIRTQ_SIZE; i++)
        virtq_offer(&receive, i, input[i], sizeof(input[i]), true);
    virtq_notify(&receive);
}

struct ub_span virtio_console_read(void)
{
    uint32_t size = 0;
    if (lent != NOTHING)
        virtq_offer(&receive, lent, input[lent], sizeof(input[lent]), true);
    lent = NOTHING;
    if (!virtq_take(&receive, &lent, &size)) {
        /* QEMU stops reading its socket when it runs out of buffers, until it is told of more. */
        virtq_notify(&receive);
        virtio_acknowledge(receive.device);
        virtq_take(&receive, &lent, &size);
    }
    return (struct ub_span){input[lent % VIRTQ_SIZE], ub_min(size, sizeof(input[0]))};
}

void virtio_console_write(const char *text, size_t size)
{
    while (size && transmit.device.registers) {
        uint16_t descriptor = 0;
        uint32_t written = 0;
        size_t piece = ub_min(size, sizeof(output));
        memcpy(output, text, piece);
        virtq_offer(&transmit, 0, output, piece, false);
        virtq_notify(&transmit);
        /* A console port never waits for the socket's reader, so this is brief. */
        while (!virtq_take(&transmit, &descriptor, &written)) {
        }
        text += piece;
        size -= piece;
    }
}
