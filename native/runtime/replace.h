/* Replacing an extension's program: the new one is made ready beside the old one, in the same box,
 * and then takes its place at once. A runtime prepares one replace at a time. */
#pragma once

#include "text.h"

struct ub_engine;
struct ub_extension;
struct unibpf;

struct ub_replace {
    struct ub_extension *old;
    struct ub_extension *new;
    bool *renewed; /* for each part of the new bundle, whether the host wants it afresh; or NULL */
};

/* Takes over the bundle, as a load does. Unless the host will `migrate`, a map or global that
 * cannot be kept is an error. With it, the packets of a pipeline's element wait from here on. */
bool ub_replace_prepare(struct ub_extension *old, struct ub_span bundle,
                        const struct ub_engine *engine, bool migrate, struct ub_text *error);
/* The same for a host that fills what starts afresh from a copy of its own, so no packet waits.
 * The parts whose ids are in `parts` start afresh even if they could be kept. */
bool ub_replace_renew(struct ub_extension *old, struct ub_span bundle,
                      const struct ub_engine *engine, struct ub_span parts, struct ub_text *error);
/* Writes a line for each map and global of the new program that starts afresh: its ub_part's id. */
void ub_replace_list_fresh(const struct unibpf *runtime, struct ub_text *reply);
/* On failure the replace is cancelled. */
bool ub_replace_commit(struct unibpf *runtime, struct ub_text *error);
/* Does nothing if none is prepared. */
void ub_replace_cancel(struct unibpf *runtime);
