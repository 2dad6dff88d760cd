#pragma once

/* Routes this process's page faults to the runtime. Call it before each command, because Python's
 * faulthandler, for one, takes the signal over whenever it is enabled. */
void catch_faults(void);
