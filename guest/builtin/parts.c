#include "parts.h"

#include "app.h"
#include "console/console.h"
#include "devices.h"
#include "maps/map.h"
#include "net/element.h"
#include "preload.h"
#include "serial.h"
#include "spec.h"
#include "uart.h"
#include "virtio.h"
#include "virtio_9p.h"
#include "virtio_console.h"
#include "virtio_net.h"

static bool open_uart(const char *command_line)
{
    machine_wake_on(uart_open());
    return true;
}

static struct ub_span read_uart(bool before_sleep)
{
    return serial_read();
}

static void write_uart(const char *text, size_t size)
{
    serial_write(text, size, unibpf_port_yield);
}

const struct driver guest_drivers[] = {
    {"virtio-console", .open = virtio_console_open, virtio_console_read, virtio_console_write},
    {"uart", .open = open_uart, read_uart, write_uart, .is_log = true},
    {"virtio-9p", share_open},
    {"virtio-net", devices_init, virtio_net_idle},
    {0},
};
const struct virtio_transport *const guest_transports[] = {&virtio_mmio, &virtio_pci, NULL};
const struct pipeline guest_pipeline = {"pipeline", preload_pipeline, unibpf_poll};

/* For `unibpf image build`, which deletes rows from these tables and so lets the linker drop all
 * that only they led to. A row is named by the string that its first pointer leads to. No code may
 * count a table's rows, or be compiled with their contents in sight. */
const struct {
    char kind[16];
    char symbols[24];
    uint64_t row_size;
} image_tables[] = {
    {"program types", "ub_types", sizeof(struct ub_program_type)},
    {"helpers", "ub_*_helpers", sizeof(struct ub_helper)},
    {"map types", "ub_map_types", sizeof(struct ub_map_type)},
    {"engines", "ub_engines", sizeof(void *)},
    {"elements", "ub_*_classes", sizeof(struct ub_element_class)},
    {"drivers", "guest_drivers", sizeof(struct driver)},
    {"drivers", "guest_transports", sizeof(void *)},
    {"features", "guest_pipeline", sizeof(struct pipeline)},
    {"features", "guest_app", sizeof(struct app)},
    {"commands", "ub_*_commands", sizeof(struct ub_command)},
};
