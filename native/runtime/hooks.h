/* Hooks: the places where an application asks an extension for a decision. */
#pragma once

#include "text.h"
#include "unibpf.h"

struct ub_extension;

struct unibpf_hook *ub_hook_find(struct ub_span name);
/* Writes a line for each: its name, its program type, and the id of its extension or 0. */
void ub_hooks_list(struct ub_text *reply);
/* With NULL for `to`, this detaches. */
void ub_hooks_hand_over(const struct ub_extension *from, struct ub_extension *to);
