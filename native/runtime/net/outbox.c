#include "outbox.h"

#include "memory.h"

bool ub_outbox_add(struct ub_outbox *outbox, struct ub_record record, const void *data)
{
    if (sizeof(record) + record.size > sizeof(outbox->bytes) - outbox->end)
        return false;
    memcpy(outbox->bytes + outbox->end, &record, sizeof(record));
    memcpy(outbox->bytes + outbox->end + sizeof(record), data, record.size);
    outbox->end += sizeof(record) + record.size;
    return true;
}

bool ub_outbox_is_filling(const struct ub_outbox *outbox)
{
    return outbox->end - outbox->start > sizeof(outbox->bytes) / 16;
}

struct ub_span ub_outbox_take(struct ub_outbox *outbox, size_t most)
{
    size_t waiting = outbox->end - outbox->start;
    if (outbox->start >= waiting) {
        memmove(outbox->bytes, outbox->bytes + outbox->start, waiting);
        outbox->start = 0;
        outbox->end = waiting;
    }
    const uint8_t *first = outbox->bytes + outbox->start;
    size_t size = waiting <= most ? waiting : 0;
    while (size < waiting) {
        size_t next = sizeof(struct ub_record) + ((const struct ub_record *)(first + size))->size;
        if (size + next > most)
            break;
        size += next;
    }
    outbox->start += size;
    if (size == waiting)
        outbox->start = outbox->end = 0;
    return (struct ub_span){first, size};
}
