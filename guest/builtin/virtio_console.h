/* The debug socket's end in the guest. */
#pragma once

#include "text.h"

void virtio_console_open(const char *command_line);
/* Returns the next input, which stays valid until the next call. If there is none, new input will
 * end machine_idle. */
struct ub_span virtio_console_read(void);
/* Does nothing before the console is open. */
void virtio_console_write(const char *text, size_t size);
