#include "outbox.h"

#include "console/console.h"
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

void ub_outbox_report(struct ub_outbox *outbox, struct ub_text *reply)
{
    const uint8_t *first = outbox->bytes + outbox->start;
    size_t size = 0;
    while (outbox->start + size < outbox->end) {
        size_t next = sizeof(struct ub_record) + ((const struct ub_record *)(first + size))->size;
        if (size + next > UB_PIECE)
            break;
        size += next;
    }
    ub_write_hex(reply, first, size);
    outbox->start += size;
    if (outbox->start >= outbox->end - outbox->start) {
        outbox->end -= outbox->start;
        memmove(outbox->bytes, outbox->bytes + outbox->start, outbox->end);
        outbox->start = 0;
    }
}
