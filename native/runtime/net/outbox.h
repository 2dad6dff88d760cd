/* What a pipeline has for the host: packets for files, packets for devices that the guest does not
 * have, and lines of text. It keeps copies, so it never holds a buffer of the pool. */
#pragma once

#include "text.h"

enum ub_record_kind { UB_FOR_FILE, UB_FOR_DEVICE, UB_PRINTED };

/* Followed by `size` bytes. The host feeds packets in the same form. */
struct ub_record {
    uint64_t ns;
    uint32_t size;
    uint32_t uncaptured;
    uint16_t kind;
    uint16_t origin; /* an element, or a device */
} __attribute__((packed));

struct ub_outbox {
    size_t start;
    size_t end;
    uint8_t bytes[2 << 20];
};

#define UB_OUTBOX_FULL "the host has not collected earlier ones"

bool ub_outbox_add(struct ub_outbox *outbox, struct ub_record record, const void *data);
/* Whether sources that can wait should. The rest of its room is for the wave that is under way. */
bool ub_outbox_is_filling(const struct ub_outbox *outbox);
/* Removes whole records of up to `most` bytes. They stay valid until the next call or record. */
struct ub_span ub_outbox_take(struct ub_outbox *outbox, size_t most);
