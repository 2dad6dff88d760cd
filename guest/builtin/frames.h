/* Pages of physical memory, which the guest also maps one to one. */
#pragma once

#include "port.h"

void frames_init(uintptr_t start, uintptr_t end);
size_t frames_free(void);
/* Where memory ends. */
uintptr_t frames_end(void);
/* Returns a zeroed page, or NULL. */
void *frames_take(void);
void frames_give_back(void *frame);
/* Work for an idle guest, which spares the next load. Returns whether more is left. */
bool frames_zero_some(void);
/* A page that is set aside for the large page around a frame, so that a split cannot fail. */
void *frames_spare(uintptr_t frame);
