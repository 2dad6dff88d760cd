/* Print: hands the host a line with LABEL, the packet's length and its first MAXLENGTH bytes. */
#include "net/element.h"

enum contents { NONE, HEX, ASCII };

struct print {
    struct ub_span label;
    uint32_t longest;
    enum contents contents;
    bool active;
    bool timestamp;
};

void ub_say(struct ub_element *element, const struct ub_text *line)
{
    struct ub_pipeline *pipeline = element->pipeline;
    struct ub_record record = {0, line->used, 0, UB_PRINTED, element - pipeline->elements};
    element->lost_lines += !ub_outbox_add(&pipeline->outbox, record, line->start);
}

static bool start(struct ub_element *element, struct ub_text *error)
{
    *(struct print *)element->state =
        (struct print){ub_setting(element, "LABEL"), ub_number(element, "MAXLENGTH"),
                       ub_number(element, "CONTENTS"), ub_number(element, "ACTIVE"),
                       ub_number(element, "TIMESTAMP")};
    return true;
}

UB_ELEMENT(print, element, packet)
{
    const struct print *self = element->state;
    char buffer[4096];
    struct ub_text line = UB_TEXT(buffer);
    if (!self->active)
        return 0;
    ub_write(&line, self->label.start, self->label.size);
    ub_print(&line, self->label.size ? ": " : "");
    if (self->timestamp)
        ub_print(&line, "%lu.%06lu: ", packet->ns / UB_SECOND, packet->ns % UB_SECOND / 1000);
    ub_print(&line, "%4u", ub_length(packet));

    uint32_t shown = self->contents == NONE ? 0 : ub_min(ub_length(packet), self->longest);
    ub_print(&line, self->contents == NONE ? "" : self->contents == HEX ? " | " : " |  ");
    for (uint32_t i = 0; i < shown; i++) {
        uint8_t byte = packet->data[i];
        ub_write(&line, " ", i && i % (self->contents == HEX ? 4 : 8) == 0);
        if (self->contents == HEX)
            ub_write_hex(&line, &byte, 1);
        else
            ub_print(&line, "%c", byte < ' ' || byte > '~' ? '.' : byte);
    }
    ub_say(element, &line);
    return 0;
}

const struct ub_element_class ub_print_classes[] = {
    {"Print", sizeof(struct print), start, print},
    {0},
};
