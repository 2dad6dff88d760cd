/* lwIP's web server, by default on QEMU's user network. */
#include "app.h"
#include "text.h"
#include "unibpf.h"
#include "virtio_net.h"

#include <lwip/apps/fs.h>
#include <lwip/apps/httpd.h>
#include <lwip/etharp.h>
#include <lwip/init.h>
#include <lwip/priv/tcp_priv.h>
#include <lwip/timeouts.h>
#include <netif/ethernet.h>
#include <string.h>

enum { NS_PER_MS = 1000 * 1000, FRAMES_A_POLL = 16 };
/* Together, the buffers for receiving hold the longest frame that QEMU passes. */
enum { BUFFERS = 64, BUFFER = UNIBPF_PAGE / 2, HEADROOM = 32, ROOM = BUFFER - HEADROOM };

/* unibpf/images/tables.py reads these two, by their names. */
const uint8_t httpd_mac[ETH_HWADDR_LEN] = {0x52, 0x54, 0, 0x12, 0x34, 0x56};
/* The program's data is the path of a file. If it returns 0, the request is refused. */
struct unibpf_hook httpd_hook = {.name = "allow_file", .type = "executable"};

static struct netif interface;
static struct virtio_net *card;
static uint8_t *buffers; /* those for receiving, and then those for sending */
static uint32_t unused = BUFFERS;

u32_t sys_now(void)
{
    return unibpf_port_monotonic_ns() / NS_PER_MS;
}

int fs_open_custom(struct fs_file *file, const char *name)
{
    static const char refusal[] = "HTTP/1.0 403 Forbidden\r\nContent-Length: 0\r\n\r\n";
    if (unibpf_call(&httpd_hook, NULL, name, strlen(name), 1))
        return 0;
    *file = (struct fs_file){refusal, sizeof(refusal) - 1, sizeof(refusal) - 1,
                             .flags = FS_FILE_FLAGS_HEADER_INCLUDED};
    return 1;
}

void fs_close_custom(struct fs_file *file)
{
}

static struct unibpf_frame frame_of(uint32_t tag)
{
    return (struct unibpf_frame){buffers + (size_t)tag * BUFFER + HEADROOM, ROOM, tag};
}

static void receive_in(uint32_t tag)
{
    struct unibpf_frame frame = frame_of(tag);
    virtio_net_lend(card, UNIBPF_RECEIVE, &frame, 1);
}

static err_t send_frame(struct netif *from, struct pbuf *bytes)
{
    struct unibpf_frame frame = {.tag = unused};
    if (unused < 2 * BUFFERS)
        unused++;
    else
        while (!virtio_net_take(card, UNIBPF_SEND, &frame, 1)) {
        }
    frame = frame_of(frame.tag);
    frame.size = pbuf_copy_partial(bytes, frame.data, ROOM, 0);
    virtio_net_lend(card, UNIBPF_SEND, &frame, 1);
    return ERR_OK;
}

static err_t describe_card(struct netif *new)
{
    memcpy(new->hwaddr, httpd_mac, ETH_HWADDR_LEN);
    new->hwaddr_len = ETH_HWADDR_LEN;
    new->mtu = 1500;
    new->flags = NETIF_FLAG_BROADCAST | NETIF_FLAG_ETHARP | NETIF_FLAG_LINK_UP;
    new->output = etharp_output;
    new->linkoutput = send_frame;
    return ERR_OK;
}

static void read_address(const char *command_line, const char *prefix, ip4_addr_t *address)
{
    for (struct ub_span rest = ub_string(command_line, SIZE_MAX); rest.size;) {
        struct ub_span word = ub_take_word(&rest);
        if (ub_take_prefix(&word, prefix) && !ip4addr_aton((const char *)word.start, address))
            panic("%s takes an IPv4 address", prefix);
    }
}

static void start(const char *command_line)
{
    ip4_addr_t gateway = {0};
    ip4_addr_t address = IPADDR4_INIT_BYTES(10, 0, 2, 15);
    ip4_addr_t mask = IPADDR4_INIT_BYTES(255, 255, 255, 0);
    size_t size = (size_t)2 * BUFFERS * BUFFER;
    read_address(command_line, "httpd.ip=", &address);
    read_address(command_line, "httpd.gateway=", &gateway);
    card = virtio_net_open(command_line, 0);
    buffers = unibpf_port_reserve(size);
    if (!card || !buffers || !unibpf_port_commit(buffers, size))
        panic("httpd needs a network card, and memory for its frames");
    for (uint32_t tag = 0; tag < BUFFERS; tag++)
        receive_in(tag);
    lwip_init();
    netif_add(&interface, &address, &mask, &gateway, NULL, describe_card, ethernet_input);
    netif_set_default(&interface);
    netif_set_up(&interface);
    unibpf_add_hook(&httpd_hook);
    httpd_init();
}

static uint64_t poll(void)
{
    sys_check_timeouts();
    for (int i = 0; i < FRAMES_A_POLL; i++) {
        struct unibpf_frame frame;
        if (!virtio_net_take(card, UNIBPF_RECEIVE, &frame, 1))
            return (uint64_t)sys_timeouts_sleeptime() * NS_PER_MS;
        /* The host may soon use a port again. lwIP refuses it while in TIME_WAIT, and QEMU then
         * never retries. No old segment can linger on this link, so that state is not needed. */
        while (tcp_tw_pcbs)
            tcp_abort(tcp_tw_pcbs);
        struct pbuf *bytes =
            frame.size <= ROOM ? pbuf_alloc(PBUF_RAW, frame.size, PBUF_POOL) : NULL;
        if (bytes && (pbuf_take(bytes, frame_of(frame.tag).data, frame.size) ||
                      interface.input(bytes, &interface)))
            pbuf_free(bytes);
        receive_in(frame.tag);
    }
    return 0;
}

const struct app guest_app = {"httpd", start, poll};
