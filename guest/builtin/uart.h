/* The board's first UART. Nothing here waits. */
#pragma once

#include "port.h"

/* Returns the line that is high while there is input. */
unsigned uart_open(void);
bool uart_get(uint8_t *byte);
bool uart_put(uint8_t byte);
