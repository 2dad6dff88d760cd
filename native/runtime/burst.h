/* Running an extension on a burst of packets, whose contexts and slots are filled in. */
#pragma once

#include "run.h"

struct ub_burst {
    struct ub_run *run;
    uint32_t count;
    uint32_t done; /* so many have a value in their slot */
};

/* Goes on until all are done, or it is time for the guest to look up. Returns false if the packet
 * after those that are done has faulted, which is then on the extension's record. */
bool ub_burst_run(struct ub_burst *burst);
