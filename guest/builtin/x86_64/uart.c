/* COM1, a 16550. The Unikraft library has this file too. */
#include "uart.h"

enum { DATA = 0x3f8, INTERRUPTS, FIFO, FORMAT, MODEM, STATUS, LINE = 4 };
enum { HAS_INPUT = 1, HAS_ROOM = 0x20 };

static void set(uint16_t port, uint8_t value)
{
    __asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

static uint8_t get(uint16_t port)
{
    uint8_t value = 0;
    __asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
    return value;
}

unsigned uart_open(void)
{
    enum { DIVISOR = 0x80, EIGHT_BITS = 3, FOURTEEN_DEEP = 0xc1, READY_AND_WIRED = 0x0b };
    /* QEMU keeps to no speed, but waits four characters' time to report a FIFO that is not full. */
    set(FORMAT, DIVISOR);
    set(DATA, 1);
    set(INTERRUPTS, 0);
    set(FORMAT, EIGHT_BITS);
    set(FIFO, FOURTEEN_DEEP);
    set(MODEM, READY_AND_WIRED);
    set(INTERRUPTS, HAS_INPUT);
    return LINE;
}

bool uart_get(uint8_t *byte)
{
    bool ready = get(STATUS) & HAS_INPUT;
    if (ready)
        *byte = get(DATA);
    return ready;
}

bool uart_put(uint8_t byte)
{
    bool ready = get(STATUS) & HAS_ROOM;
    if (ready)
        set(DATA, byte);
    return ready;
}
