/* Probes: extensions that run when a function of the guest is entered, or returns. */
#pragma once

#include "text.h"

struct ub_extension;

enum ub_moment { UB_AT_ENTRY = 1, UB_AT_RETURN = 2 };
enum { UB_MAX_PROBES = 16384 };

/* `sites` are 32-bit positions in the image's table. Attaches to all of them, or to none. */
bool ub_probes_attach(struct ub_extension *extension, struct ub_span sites, unsigned moments,
                      struct ub_text *error);
/* From these sites, or from all if there are none. */
void ub_probes_detach(struct ub_extension *extension, struct ub_span sites);
void ub_probes_hand_over(const struct ub_extension *from, struct ub_extension *to);
/* Writes the extension's sites, in hex. */
void ub_probes_list(const struct ub_extension *extension, struct ub_text *reply);
