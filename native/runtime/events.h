/* What programs have to say, kept until the host asks. A full queue drops, and never blocks. */
#pragma once

#include "bundle.h"

enum ub_event_kind {
    UB_EVENT_PRINTK,
    UB_EVENT_RINGBUF,
    UB_EVENT_PERF,
    UB_EVENT_FAULT,
    UB_EVENT_NOTIFY
};

struct ub_event {
    uint32_t kind;
    uint32_t extension;
    uint32_t size;
    char map[UB_NAME_SIZE]; /* by name, since a replace may renumber or remove it */
};

struct ub_events {
    uint64_t dropped; /* since the host last asked */
    size_t end;
    uint8_t bytes[512 << 10];
    uint8_t spare[8]; /* for the last word of a mispredicted copy */
};

bool ub_events_fit(const struct ub_events *events, size_t size);
/* Adds an event whose data is `data` and then `more`, or counts it as dropped. */
bool ub_events_add(struct ub_events *events, struct ub_event event, struct ub_span data,
                   struct ub_span more);
/* Writes one as a line of a reply, if it fits. */
bool ub_event_write(struct ub_text *reply, struct ub_event event, const uint8_t *data);
/* Moves as many events as fit into the reply, one to a line: those of one extension, or with 0 of
 * all. Returns whether some are left. */
bool ub_events_report(struct ub_events *events, uint32_t extension, struct ub_text *reply);
