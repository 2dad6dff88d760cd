/* What the built-in guest needs from an architecture. Its folder also has entries.h, for page
 * tables, and the port's clocks and random bits. */
#pragma once

#include "port.h"

#define FOR_EVER UINT64_MAX

/* Sleeps until a device has news, or this many nanoseconds have passed. */
void machine_idle(uint64_t ns);
/* May drop an interrupt that waits, so look for the devices' news before the next sleep. */
void machine_drop_interrupt(void);
/* Lets this interrupt line end machine_idle. */
void machine_wake_on(unsigned line);
void machine_log(const char *text, size_t size);
_Noreturn void machine_power_off(void);

/* Splits two large pages, to protect the image and to unmap the stack's guard and what lies below
 * the image. The first `boot_data` bytes of RAM stay readable. */
void paging_init(size_t boot_data);
/* Clears and then sets bits in the entries of small pages, all of which are mapped. */
void paging_change(const void *start, size_t size, uint64_t clear, uint64_t set);
/* Where a byte of committed memory also lies, in the memory that is mapped one to one. */
void *machine_physical(const void *address);

/* The architecture calls this once memory, traps and the clock work. */
_Noreturn void guest_main(const char *command_line);
/* Reports to the log and to whoever is at the console, then powers off. */
__attribute__((format(printf, 1, 2))) _Noreturn void panic(const char *format, ...);
