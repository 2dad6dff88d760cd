/* InfiniteSource: sends DATA again and again, LIMIT times, as fast as the pipeline takes it. */
#include "net/element.h"

struct source {
    struct ub_span data;
    uint64_t left;
    bool stops;
    bool stamps;
};

static bool start(struct ub_element *element, struct ub_text *error)
{
    *(struct source *)element->state =
        (struct source){ub_setting(element, "DATA"), ub_number(element, "LIMIT"),
                        ub_number(element, "STOP"), ub_number(element, "TIMESTAMP")};
    element->due = ub_number(element, "ACTIVE") ? 0 : UB_NEVER;
    return true;
}

static uint64_t send_batch(struct ub_element *element)
{
    struct ub_pipeline *pipeline = element->pipeline;
    struct source *source = element->state;
    if (pipeline->congested || ub_outbox_is_filling(&pipeline->outbox))
        return pipeline->now + UB_SECOND / 5000;
    size_t bytes = 0;
    for (int i = 0; i < UB_BATCH && source->left && bytes <= (size_t)UB_BATCH * UB_MAX_FRAME; i++) {
        struct ub_packet *packet = ub_packet_new(&pipeline->pool, source->data.size);
        if (!packet)
            break;
        memcpy(packet->data, source->data.start, source->data.size);
        packet->ns = source->stamps ? pipeline->epoch + pipeline->now : 0;
        ub_send(element, 0, packet);
        bytes += source->data.size;
        source->left--;
    }
    pipeline->stops += !source->left && source->stops;
    return source->left ? 0 : UB_NEVER;
}

const struct ub_element_class ub_source_classes[] = {
    {"InfiniteSource", sizeof(struct source), start, .task = send_batch},
    {0},
};
