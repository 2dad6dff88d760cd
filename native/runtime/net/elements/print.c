/* Print: hands the host a line with LABEL, the packet's length and its first MAXLENGTH bytes. */
#include "net/print.h"

void ub_say(struct ub_element *element, const struct ub_text *line)
{
    struct ub_pipeline *pipeline = element->pipeline;
    struct ub_record record = {0, line->used, 0, UB_PRINTED, element - pipeline->elements};
    element->lost_lines += !ub_outbox_add(&pipeline->outbox, record, line->start);
}

bool ub_start_printer(struct ub_element *element, struct ub_text *error)
{
    *(struct ub_printer *)element->state =
        (struct ub_printer){ub_setting(element, "LABEL"), ub_number(element, "MAXLENGTH"),
                            ub_number(element, "CONTENTS"), ub_number(element, "ACTIVE"),
                            ub_number(element, "TIMESTAMP")};
    return true;
}

void ub_write_heading(struct ub_text *line, const struct ub_printer *printer,
                      const struct ub_packet *packet)
{
    uint64_t fraction = packet->ns % UB_SECOND;
    ub_write(line, printer->label.start, printer->label.size);
    ub_print(line, printer->label.size ? ": " : "");
    if (printer->timestamp)
        ub_print(line, fraction % 1000 ? "%lu.%09lu: " : "%lu.%06lu: ", packet->ns / UB_SECOND,
                 fraction % 1000 ? fraction : fraction / 1000);
}

void ub_write_contents(struct ub_text *line, const struct ub_printer *printer, const uint8_t *bytes,
                       size_t size)
{
    for (size_t i = 0; i < size; i++) {
        ub_write(line, " ", i && i % (printer->contents == UB_HEX ? 4 : 8) == 0);
        if (printer->contents == UB_HEX)
            ub_write_hex(line, &bytes[i], 1);
        else
            ub_print(line, "%c", bytes[i] < ' ' || bytes[i] > '~' ? '.' : bytes[i]);
    }
}

UB_ELEMENT(print, element, packet)
{
    const struct ub_printer *self = element->state;
    char buffer[4096];
    struct ub_text line = UB_TEXT(buffer);
    if (!self->active)
        return 0;
    ub_write_heading(&line, self, packet);
    ub_print(&line, "%4u", ub_length(packet));
    if (self->contents && self->longest) {
        ub_print(&line, self->contents == UB_HEX ? " | " : " |  ");
        ub_write_contents(&line, self, packet->data, ub_min(ub_length(packet), self->longest));
    }
    ub_say(element, &line);
    return 0;
}

const struct ub_element_class ub_print_classes[] = {
    {"Print", sizeof(struct ub_printer), ub_start_printer, print},
    {0},
};
