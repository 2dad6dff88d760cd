/* What a replace keeps: maps and writable globals, by name. */
#pragma once

#include "extension.h"

/* Or NULL. */
const struct ub_part *ub_part_with_id(const struct ub_bundle *bundle, uint64_t id);
/* Gives `new` the very maps of `old` that have not changed. Fails on one that cannot be kept,
 * unless the host will `migrate` it. */
bool ub_carry_prepare(const struct ub_extension *old, struct ub_extension *new, bool migrate,
                      struct ub_text *error);
bool ub_carry_keeps(const struct ub_extension *old, const struct ub_extension *new,
                    const struct ub_part *part);
/* Copies the rest of what is kept. It does not yield, and changes nothing of `old` if it fails. */
bool ub_carry_finish(struct ub_extension *old, struct ub_extension *new, struct ub_text *error);
