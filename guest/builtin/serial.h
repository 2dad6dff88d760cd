/* The console on the UART, which the application may print to as well. */
#pragma once

#include "text.h"

/* The next input, valid until the next call. Once it is empty, more raises the UART's line. */
struct ub_span serial_read(void);
/* Calls `meanwhile`, unless that is NULL, after every few bytes. If the reader takes nothing for a
 * second, the rest is dropped, and a host asks for it again. */
void serial_write(const char *text, size_t size, void (*meanwhile)(void));
