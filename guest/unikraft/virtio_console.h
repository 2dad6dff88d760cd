/* The first port of the first virtio console. Unikraft has no driver for it. */
#pragma once

#include "text.h"

bool virtio_console_is_present(void);
/* The next input, which may be empty, and stays valid until the next call. More ends sleep_for. */
struct ub_span virtio_console_read(void);
void virtio_console_write(const char *text, size_t size);
