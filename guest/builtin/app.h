/* The one application of an image. It runs if the command line has app=NAME. */
#pragma once

#include "machine.h"

struct app {
    const char *name;
    void (*start)(const char *command_line);
    /* Does what is due, and returns how many nanoseconds the guest may now sleep. */
    uint64_t (*poll)(void);
};

extern const struct app guest_app;
