/* What Print and IPPrint share. */
#pragma once

#include "element.h"

struct ub_printer {
    struct ub_span label;
    uint32_t longest;
    enum { UB_NO_CONTENTS, UB_HEX, UB_ASCII } contents;
    bool active;
    bool timestamp;
};

/* The `start` of a class whose state begins with one. */
bool ub_start_printer(struct ub_element *element, struct ub_text *error);
/* The label and the time. */
void ub_write_heading(struct ub_text *line, const struct ub_printer *printer,
                      const struct ub_packet *packet);
/* In groups of eight characters. */
void ub_write_contents(struct ub_text *line, const struct ub_printer *printer, const uint8_t *bytes,
                       size_t size);
