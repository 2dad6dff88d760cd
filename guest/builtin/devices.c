#include "devices.h"

#include "text.h"
#include "virtio_net.h"

static const char *words;
static struct virtio_net *devices[UNIBPF_MAX_DEVICES];

void devices_init(const char *command_line)
{
    words = command_line;
}

bool unibpf_port_net_open(uint32_t device)
{
    for (struct ub_span rest = ub_string(words, SIZE_MAX); rest.size;) {
        struct ub_span cards = ub_take_word(&rest);
        if (!ub_take_prefix(&cards, "pipeline.cards="))
            continue;
        for (size_t i = 0; i < cards.size && !devices[device]; i++)
            if (cards.start[i] == '0' + device)
                devices[device] = virtio_net_open(words, i);
    }
    return devices[device];
}

size_t unibpf_port_net_lend(uint32_t device, enum unibpf_direction direction,
                            const struct unibpf_frame *frames, size_t count)
{
    return virtio_net_lend(devices[device], direction, frames, count);
}

size_t unibpf_port_net_take(uint32_t device, enum unibpf_direction direction,
                            struct unibpf_frame *frames, size_t count)
{
    return virtio_net_take(devices[device], direction, frames, count);
}
