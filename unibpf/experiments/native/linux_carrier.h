/* The runtime inside a Linux program, so that probes can be tested and timed without emulation.
 * It completes the in-process port. The program defines unibpf_port_yield. */
#pragma once

#include "port.h"

/* Serves one client of the listening socket that is its standard input, and then exits.
 * Calls `work` whenever there is no request; if that is NULL, it sleeps. */
_Noreturn void carrier_serve(const char *settings, void (*work)(void));
