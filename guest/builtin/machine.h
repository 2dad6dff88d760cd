/* What the built-in guest needs from an architecture. Its folder also implements port.h. */
#pragma once

#include "port.h"

/* Sleeps until a device has news. */
void machine_idle(void);
/* Lets this interrupt line end machine_idle. */
void machine_wake_on(unsigned line);
void machine_log(const char *text, size_t size);
_Noreturn void machine_power_off(void);

/* The architecture calls this once memory, traps and the clock work. */
_Noreturn void guest_main(const char *command_line);
/* Reports to the log and to whoever is at the console, then powers off. */
__attribute__((format(printf, 1, 2))) _Noreturn void panic(const char *format, ...);
