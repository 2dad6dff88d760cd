/* The shared folder, which the port reads. */
#pragma once

#include "runtime.h"

#define UB_MOUNT_POINT "/shared"

bool ub_has_share(const struct unibpf *runtime, struct ub_text *error);
/* Makes a path relative to the folder, as the port takes it. Fails if it leaves the folder. */
bool ub_share_path(struct ub_span path, char inside[UB_MAX_PATH], struct ub_text *error);
/* Reads a bundle into a block of ub_allocate, so that a later change to the file does no harm. */
bool ub_share_read(const struct unibpf *runtime, struct ub_span path, struct ub_span *bundle,
                   struct ub_text *error);
