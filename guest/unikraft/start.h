/* What each part of the port does once, before the runtime starts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

void clock_start(void);
void random_start(void);
void threads_start(void);
void image_start(void);
/* The words of the kernel command line that start with "unibpf.". NULL if they are too long. */
const char *command_line_settings(void);
/* Whether it has unibpf.uart, which puts the console there. */
bool command_line_uart(void);
/* What pipeline.cards= says of the network card with this index, as port.h describes. */
char command_line_card(size_t index);
