#pragma once

#include "text.h"

/* What every path in the shared folder holds. */
extern struct ub_span shared_file;
/* Whether each reply is printed. */
extern bool verbose;

/* Aborts if the runtime has kept any memory, and sets the clock back. */
void port_reset(void);
