#include "packet.h"

#include "abi.h"
#include "sizes.h"

/* An ordinary buffer is half a page, so that a device can take it whole. */
enum { ORDINARY = 2048, HEADROOM = 256, LARGE = 17 * UNIBPF_PAGE, CACHE_LINE = 64 };

bool ub_pool_init(struct ub_pool *pool, struct ub_box *box, uint32_t ordinary, uint32_t large,
                  struct ub_text *error)
{
    uint64_t size = (uint64_t)ordinary * ORDINARY + (uint64_t)large * LARGE;
    uint32_t offset = ub_area_take(box, size, "the", "pool of packets", error);
    if (!offset)
        return false;
    pool->count = ordinary + large;
    pool->all = ub_allocate(pool->count * sizeof(*pool->all));
    if (!pool->all)
        return ub_fail(error, "the guest is out of memory");

    uint8_t *buffer = box->base + offset;
    for (uint32_t i = 0; i < pool->count; i++) {
        struct ub_packet *packet = &pool->all[i];
        /* Staggered, or the headers of a batch would all compete for two sets of the cache. */
        packet->home = buffer + HEADROOM + (size_t)(i / 2 % 4) * CACHE_LINE;
        packet->floor = packet->home - HEADROOM;
        packet->ceiling = packet->home + (i < ordinary ? UB_MAX_FRAME : UB_MAX_DATA);
        buffer += i < ordinary ? ORDINARY : LARGE;
        ub_packet_free(pool, packet);
    }
    return true;
}

struct ub_packet *ub_packet_new(struct ub_pool *pool, size_t size)
{
    struct ub_packet **list = &pool->free[size > UB_MAX_FRAME];
    struct ub_packet *packet = size <= UB_MAX_DATA ? *list : NULL;
    if (!packet)
        return NULL;
    *list = packet->next;
    memset((void *)&packet->ip, 0,
           offsetof(struct ub_packet, known) - offsetof(struct ub_packet, ip));
    packet->device = UB_NO_DEVICE;
    packet->data = packet->known = packet->home;
    packet->end = packet->data + size;
    return packet;
}

void ub_packet_free(struct ub_pool *pool, struct ub_packet *packet)
{
    struct ub_packet **list = &pool->free[ub_is_large(packet)];
    packet->next = *list;
    *list = packet;
}

void ub_packet_annotate_like(struct ub_packet *packet, const struct ub_packet *model)
{
    memcpy(&packet->ns, &model->ns,
           offsetof(struct ub_packet, port) - offsetof(struct ub_packet, ns));
}

struct ub_packet *ub_packet_copy(struct ub_pool *pool, const struct ub_packet *packet)
{
    /* Headers that were put in front stay in the headroom, as far as every buffer has that. */
    size_t size = packet->end - packet->known;
    size_t in_front = ub_min(packet->home - packet->known, ub_min(size, HEADROOM));
    struct ub_packet *copy = ub_packet_new(pool, size - in_front);
    if (!copy)
        return NULL;
    copy->known = memcpy(copy->home - in_front, packet->known, size);
    copy->data = copy->known + (packet->data - packet->known);
    copy->ip = ub_has(packet, packet->ip, 0) ? copy->known + (packet->ip - packet->known) : NULL;
    if (ub_has(packet, packet->ethernet, 0))
        copy->ethernet = copy->known + (packet->ethernet - packet->known);
    ub_packet_annotate_like(copy, packet);
    return copy;
}

bool ub_packet_unstrip(struct ub_packet *packet, size_t size)
{
    if (size > (size_t)(packet->data - packet->floor) || size + ub_length(packet) > UB_MAX_DATA)
        return false;
    packet->data -= size;
    if (packet->data < packet->known)
        packet->known = memset(packet->data, 0, packet->known - packet->data);
    return true;
}
