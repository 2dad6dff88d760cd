#include "events.h"

#include "speculation.h"

/* The longest that a line is without its data. */
enum { LINE_OVERHEAD = 32 + UB_NAME_SIZE };

static const char *const kind_names[] = {"printk", "ringbuf", "perf", "fault", "notify"};

bool ub_events_fit(const struct ub_events *events, size_t size)
{
    return size <= UB_MAX_EVENT &&
           sizeof(struct ub_event) + size <= sizeof(events->bytes) - events->end;
}

/* Not memcpy, which may run on when it is mispredicted. */
static inline void copy(uint8_t *to, struct ub_span from)
{
    size_t at = 0;
    for (; at + 8 <= from.size; at += 8)
        memcpy(to + ub_clamp(at, from.size), from.start + at, 8);
    for (; at < from.size; at++)
        to[ub_clamp(at, from.size)] = from.start[at];
}

bool ub_events_add(struct ub_events *events, struct ub_event event, struct ub_span data,
                   struct ub_span more)
{
    if (!ub_events_fit(events, data.size + more.size)) {
        events->dropped++;
        return false;
    }
    ub_fence();
    /* The data may be in a box and fault, so the event counts only once it is whole. */
    uint8_t *to = events->bytes + events->end;
    event.size = data.size + more.size;
    copy(to, (struct ub_span){(const uint8_t *)&event, sizeof(event)});
    copy(to + sizeof(event), data);
    copy(to + sizeof(event) + data.size, more);
    events->end += sizeof(event) + event.size;
    return true;
}

bool ub_event_write(struct ub_text *reply, struct ub_event event, const uint8_t *data)
{
    if (2 * (size_t)(event.size + LINE_OVERHEAD) > reply->size - reply->used)
        return false;
    ub_print(reply, "%s %u ", kind_names[event.kind], event.extension);
    ub_write_hex(reply, event.map, ub_string(event.map, UB_NAME_SIZE).size);
    ub_print(reply, " ");
    ub_write_hex(reply, data, event.size);
    ub_print(reply, "\n");
    return true;
}

bool ub_events_report(struct ub_events *events, uint32_t extension, struct ub_text *reply)
{
    size_t kept = 0;
    size_t at = 0;
    for (struct ub_event event; at < events->end; at += sizeof(event) + event.size) {
        memcpy(&event, events->bytes + at, sizeof(event));
        if (extension && event.extension != extension) {
            memmove(events->bytes + kept, events->bytes + at, sizeof(event) + event.size);
            kept += sizeof(event) + event.size;
        } else if (!ub_event_write(reply, event, events->bytes + at + sizeof(event))) {
            break;
        }
    }
    size_t left = events->end - at;
    memmove(events->bytes + kept, events->bytes + at, left);
    events->end = kept + left;
    return left > 0;
}
