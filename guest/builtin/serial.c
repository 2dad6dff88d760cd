#include "serial.h"

#include "uart.h"

enum { BYTES_A_TURN = 64, PATIENCE_NS = 1000 * 1000 * 1000 };

struct ub_span serial_read(void)
{
    static uint8_t input[BYTES_A_TURN];
    size_t size = 0;
    while (size < sizeof(input) && uart_get(&input[size]))
        size++;
    return (struct ub_span){input, size};
}

void serial_write(const char *text, size_t size, void (*meanwhile)(void))
{
    uint64_t progress = unibpf_port_monotonic_ns();
    while (size && unibpf_port_monotonic_ns() - progress < PATIENCE_NS) {
        size_t sent = 0;
        while (sent < size && sent < BYTES_A_TURN && uart_put(text[sent]))
            sent++;
        text += sent;
        size -= sent;
        if (meanwhile)
            meanwhile();
        if (sent)
            progress = unibpf_port_monotonic_ns();
    }
}
