#pragma once

#include "port.h"
#include "text.h"

/* Whether this runtime would admit the bundle of a program, or with no engine that of a pipeline,
 * apart from its programs. It loads nothing, so the bundle may be for another machine. */
bool would_admit(struct unibpf *runtime, struct ub_span bundle, const char *engine,
                 struct ub_text *error);
