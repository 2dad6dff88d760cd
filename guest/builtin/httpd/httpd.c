/* lwIP's web server, on QEMU's user network. */
#include "app.h"
#include "unibpf.h"
#include "virtio_net.h"

#include <lwip/apps/fs.h>
#include <lwip/apps/httpd.h>
#include <lwip/etharp.h>
#include <lwip/init.h>
#include <lwip/timeouts.h>
#include <netif/ethernet.h>
#include <string.h>

enum { NS_PER_MS = 1000 * 1000, FRAMES_A_POLL = 16 };

/* The program's data is the path of a file. If it returns 0, the request is refused. */
static struct unibpf_hook allow_file = {.name = "allow_file", .type = "executable"};
static struct netif card;

u32_t sys_now(void)
{
    return unibpf_port_monotonic_ns() / NS_PER_MS;
}

int fs_open_custom(struct fs_file *file, const char *name)
{
    static const char refusal[] = "HTTP/1.0 403 Forbidden\r\nContent-Length: 0\r\n\r\n";
    if (unibpf_call(&allow_file, NULL, name, strlen(name), 1))
        return 0;
    *file = (struct fs_file){refusal, sizeof(refusal) - 1, sizeof(refusal) - 1,
                             .flags = FS_FILE_FLAGS_HEADER_INCLUDED};
    return 1;
}

void fs_close_custom(struct fs_file *file)
{
}

static err_t send_frame(struct netif *interface, struct pbuf *frame)
{
    virtio_net_send(pbuf_copy_partial(frame, virtio_net_buffer(), NET_FRAME, 0));
    return ERR_OK;
}

static err_t describe_card(struct netif *interface)
{
    memcpy(interface->hwaddr, (uint8_t[]){0x52, 0x54, 0, 0x12, 0x34, 0x56}, ETH_HWADDR_LEN);
    interface->hwaddr_len = ETH_HWADDR_LEN;
    interface->mtu = 1500;
    interface->flags = NETIF_FLAG_BROADCAST | NETIF_FLAG_ETHARP | NETIF_FLAG_LINK_UP;
    interface->output = etharp_output;
    interface->linkoutput = send_frame;
    return ERR_OK;
}

static void start(const char *command_line)
{
    ip4_addr_t address = IPADDR4_INIT_BYTES(10, 0, 2, 15);
    ip4_addr_t mask = IPADDR4_INIT_BYTES(255, 255, 255, 0);
    if (!virtio_net_open(command_line))
        panic("httpd needs a network card");
    lwip_init();
    netif_add(&card, &address, &mask, NULL, NULL, describe_card, ethernet_input);
    netif_set_up(&card);
    unibpf_add_hook(&allow_file);
    httpd_init();
}

static uint64_t poll(void)
{
    sys_check_timeouts();
    for (int i = 0; i < FRAMES_A_POLL; i++) {
        struct ub_span bytes = virtio_net_receive();
        if (!bytes.size)
            return (uint64_t)sys_timeouts_sleeptime() * NS_PER_MS;
        struct pbuf *frame = pbuf_alloc(PBUF_RAW, bytes.size, PBUF_POOL);
        if (frame && (pbuf_take(frame, bytes.start, bytes.size) || card.input(frame, &card)))
            pbuf_free(frame);
    }
    return 0;
}

const struct app guest_app = {"httpd", start, poll};
