/* A PL011. */
#include "uart.h"

#include "cpu.h"

/* Registers, as indexes of 32-bit words. */
enum { DATA = 0, FLAGS = 0x18 / 4, FORMAT = 0x2c / 4, CONTROL = 0x30 / 4, INTERRUPTS = 0x38 / 4 };
enum { NO_INPUT = 0x10, NO_ROOM = 0x20, LINE = 33 };

unsigned uart_open(void)
{
    enum { EIGHT_BITS_AND_FIFO = 0x70, BOTH_WAYS = 0x301, ON_INPUT = 0x50 };
    UART[FORMAT] = EIGHT_BITS_AND_FIFO;
    UART[CONTROL] = BOTH_WAYS;
    UART[INTERRUPTS] = ON_INPUT;
    return LINE;
}

bool uart_get(uint8_t *byte)
{
    bool ready = !(UART[FLAGS] & NO_INPUT);
    if (ready)
        *byte = UART[DATA];
    return ready;
}

bool uart_put(uint8_t byte)
{
    bool ready = !(UART[FLAGS] & NO_ROOM);
    if (ready)
        UART[DATA] = byte;
    return ready;
}
