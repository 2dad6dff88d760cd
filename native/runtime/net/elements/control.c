/* Control: takes UDP packets, replaces the program of the BPF element that each names with a bundle
 * from the shared folder, and replies through the device that the packet came from. */
#include "net/control.h"

#include "extension.h"
#include "net/element.h"
#include "net/headers.h"
#include "runtime.h"
#include "share.h"
#include "signature.h"

enum { LONGEST_MESSAGE = 1400, LONGEST_TEXT = 400 };

struct headers {
    struct ub_ethernet ethernet;
    struct ub_ip ip;
    struct ub_udp udp;
};

/* All of it is copied out of the box first, since packets flow while it is worked on. */
struct message {
    _Alignas(8) uint8_t bytes[LONGEST_MESSAGE];
    size_t size;
    struct headers reply;
    uint32_t device;
};

struct control {
    bool unauthenticated;
    uint64_t ticket[2];
    uint64_t replaced;
    struct message pending;
    /* The last signed request, whose sender may ask again if the reply was lost. */
    struct message served;
    enum ub_control_status status;
    char outcome[LONGEST_TEXT];
    size_t outcome_size;
};

static const struct ub_control_request *request_of(const struct message *message)
{
    bool is_ours = message->size >= sizeof(struct ub_control_request) &&
                   memcmp(message->bytes, UB_CONTROL_MAGIC, 8) == 0;
    return is_ours ? (const void *)message->bytes : NULL;
}

static void reply(struct ub_element *element, const struct message *message,
                  enum ub_control_status status, const char *text, size_t text_size)
{
    const struct control *self = element->state;
    const struct ub_control_request *request = request_of(message);
    struct ub_control_reply body = {UB_CONTROL_MAGIC, .status = status,
                                    request ? request->sequence : 0};
    struct headers headers = message->reply;
    size_t size = sizeof(body) + text_size;
    memcpy(body.ticket, self->ticket, sizeof(body.ticket));
    headers.udp.length = ub_swap16(sizeof(headers.udp) + size);
    headers.ip.length = ub_swap16(sizeof(headers.ip) + sizeof(headers.udp) + size);
    ub_set_ip_checksum(&headers.ip);

    struct ub_packet *packet = ub_packet_new(&element->pipeline->pool, sizeof(headers) + size);
    if (!packet || message->device == UB_NO_DEVICE) {
        ub_drop(element, packet, packet ? "no device to reply on" : UB_NO_BUFFER);
        return;
    }
    struct ub_text out = {(char *)packet->data, 0, ub_length(packet)};
    ub_write(&out, &headers, sizeof(headers));
    ub_write(&out, &body, sizeof(body));
    ub_write(&out, text, text_size);
    ub_device_send(element, message->device, packet);
}

static bool replace(struct ub_element *element, uint64_t id, struct ub_span path,
                    struct ub_text *error)
{
    struct ub_pipeline *pipeline = element->pipeline;
    struct unibpf *runtime = pipeline->runtime;
    struct ub_extension *old = NULL;
    struct ub_span bundle;
    for (struct ub_element *each = pipeline->elements; each < pipeline->elements + pipeline->count;
         each++)
        if (ub_setting(each, "ID").start && ub_number(each, "ID") == id)
            old = each->extension;
    if (!old)
        return ub_fail(error, "no BPF element has the ID %lu", id);
    if (runtime->replace.old && unibpf_port_monotonic_ns() < runtime->replace.old->held_until)
        return ub_fail(error, "a migration is under way");
    if (!ub_share_read(runtime, path, &bundle, error) ||
        !ub_replace_prepare(old, bundle, old->engine, false, error) ||
        !ub_replace_commit(runtime, error))
        return false;
    ((struct control *)element->state)->replaced++;
    return true;
}

static void refuse(struct ub_element *element, const struct message *message, const char *reason)
{
    ub_drop(element, NULL, reason);
    reply(element, message, UB_CONTROL_FAILED, reason, ub_string(reason, SIZE_MAX).size);
}

/* This is no refusal, because the ticket may have gone to an earlier copy of this very request. */
static void renew(struct ub_element *element, const struct message *message)
{
    ub_drop(element, NULL, "the ticket has been used");
    reply(element, message, UB_CONTROL_TICKET, "", 0);
}

static void new_ticket(struct control *self)
{
    self->ticket[0] = unibpf_port_random();
    self->ticket[1] = unibpf_port_random();
}

static void serve_signed(struct ub_element *element)
{
    struct control *self = element->state;
    const struct message *message = &self->pending;
    const struct ub_control_request *request = (const void *)message->bytes;
    struct ub_span path = {(const uint8_t *)(request + 1),
                           message->size - sizeof(*request) - UB_SIGNATURE_SIZE};
    if (!ub_is_signed((struct ub_span){message->bytes, message->size}, request->key)) {
        refuse(element, message, "the signature is wrong");
        return;
    }
    struct ub_text outcome = UB_TEXT(self->outcome);
    self->status =
        replace(element, request->element, path, &outcome) ? UB_CONTROL_DONE : UB_CONTROL_FAILED;
    self->outcome_size = outcome.used;
    self->served = *message;
    new_ticket(self);
    reply(element, message, self->status, self->outcome, self->outcome_size);
}

static bool take_name(struct ub_span *rest, struct ub_span *name)
{
    uint64_t size = rest->size >= 8 ? *(const ub_box_u64 *)rest->start : UINT64_MAX;
    if (size == UINT64_MAX || size > rest->size - 8)
        return false;
    *name = (struct ub_span){rest->start + 8, size};
    *rest = (struct ub_span){name->start + size, rest->size - 8 - size};
    return true;
}

/* The thesis's message. Its second file, the signature, is the bundle. */
static bool read_plain(const struct message *message, uint64_t *id, struct ub_span *path)
{
    struct ub_span rest = {message->bytes, message->size};
    struct ub_span program;
    if (!ub_take_prefix(&rest, "control") || rest.size < 8)
        return false;
    *id = *(const ub_box_u64 *)rest.start;
    rest = (struct ub_span){rest.start + 8, rest.size - 8};
    return take_name(&rest, &program) && take_name(&rest, path);
}

static void serve_plain(struct ub_element *element)
{
    const struct message *message = &((struct control *)element->state)->pending;
    char buffer[LONGEST_TEXT];
    struct ub_text error = UB_TEXT(buffer);
    uint64_t id = 0;
    struct ub_span path;
    bool done = read_plain(message, &id, &path) && replace(element, id, path, &error);
    reply(element, message, done ? UB_CONTROL_DONE : UB_CONTROL_FAILED, buffer, error.used);
}

static bool read_message(const struct ub_packet *packet, struct message *message)
{
    const struct ub_ip *ip = ub_ip_of(packet);
    const struct ub_udp *udp = ub_transport_of(packet, sizeof(*udp));
    if (!udp || ip->protocol != UB_UDP)
        return false;
    message->size = (size_t)ub_swap16(udp->length) - sizeof(*udp);
    if (message->size > LONGEST_MESSAGE ||
        !ub_has(packet, (const uint8_t *)(udp + 1), message->size))
        return false;
    memcpy(message->bytes, udp + 1, message->size);
    message->reply = (struct headers){
        {.type = ub_swap16(UB_TYPE_IP)},
        {5, 4, .ttl = 64, UB_UDP, .source = ip->destination, ip->source},
        {udp->destination, udp->source},
    };
    const struct ub_ethernet *ethernet = (const void *)packet->ethernet;
    message->device =
        ub_has(packet, packet->ethernet, sizeof(*ethernet)) ? packet->device : UB_NO_DEVICE;
    if (message->device != UB_NO_DEVICE) {
        memcpy(message->reply.ethernet.destination, ethernet->source, 6);
        memcpy(message->reply.ethernet.source, ethernet->destination, 6);
    }
    return true;
}

static void postpone(struct ub_element *element, const struct message *message,
                     void (*job)(struct ub_element *))
{
    if (element->pipeline->job) {
        ub_drop(element, NULL, "another message is being served");
        return;
    }
    ((struct control *)element->state)->pending = *message;
    element->pipeline->job = job;
    element->pipeline->job_owner = element;
}

static void take_signed(struct ub_element *element, const struct message *message)
{
    const struct control *self = element->state;
    const struct ub_control_request *request = (const void *)message->bytes;
    if (message->size == sizeof(*request))
        reply(element, message, UB_CONTROL_TICKET, "", 0);
    else if (message->size <= sizeof(*request) + UB_SIGNATURE_SIZE)
        ub_drop(element, NULL, "malformed");
    else if (message->size == self->served.size &&
             memcmp(message->bytes, self->served.bytes, message->size) == 0)
        reply(element, message, self->status, self->outcome, self->outcome_size);
    else if (!ub_admit_key(element->pipeline->runtime, request->key, &(struct ub_text){0}))
        refuse(element, message, "the guest does not trust this key");
    else if (memcmp(request->ticket, self->ticket, sizeof(self->ticket)) != 0)
        renew(element, message);
    else
        postpone(element, message, serve_signed);
}

UB_ELEMENT(control, element, packet)
{
    const struct control *self = element->state;
    struct message message;
    uint64_t id = 0;
    struct ub_span path;
    if (!read_message(packet, &message) ||
        !(request_of(&message) || read_plain(&message, &id, &path)))
        return ub_drop(element, packet, "malformed");
    if (request_of(&message))
        take_signed(element, &message);
    else if (self->unauthenticated)
        postpone(element, &message, serve_plain);
    else
        ub_drop(element, NULL, "unauthenticated");
    return ub_consume(element, packet);
}

static bool start(struct ub_element *element, struct ub_text *error)
{
    struct control *self = element->state;
    self->unauthenticated = ub_number(element, "UNAUTHENTICATED");
    new_ticket(self);
    return true;
}

static void report(const struct ub_element *element, struct ub_text *text)
{
    ub_print(text, "%lu replaced\n", ((const struct control *)element->state)->replaced);
}

const struct ub_element_class ub_control_classes[] = {
    {"Control", sizeof(struct control), start, control, .report = report},
    {0},
};
