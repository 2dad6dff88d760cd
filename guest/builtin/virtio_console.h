/* The debug socket's end in the guest. */
#pragma once

#include "text.h"

bool virtio_console_open(const char *command_line);
/* Returns the next input, as virtio_input_next does. */
struct ub_span virtio_console_read(bool before_sleep);
void virtio_console_write(const char *text, size_t size);
