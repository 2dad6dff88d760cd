/* The guest's own parts that an image may lack. Each is reached only through its row. */
#pragma once

#include "port.h"
#include "text.h"

/* Each function may be NULL. */
struct driver {
    const char *name;
    void (*start)(const char *command_line);
    /* In the place of machine_idle. */
    void (*idle)(uint64_t ns);
    /* For a console. The first that opens is the one. */
    bool (*open)(const char *command_line);
    struct ub_span (*read)(bool before_sleep);
    void (*write)(const char *text, size_t size);
    bool is_log; /* machine_log writes there too */
};

struct pipeline {
    const char *name;
    void (*start)(struct unibpf *runtime);
    uint64_t (*poll)(struct unibpf *runtime);
};

/* It ends with an empty row. */
extern const struct driver guest_drivers[];
/* It is empty in an image without pipelines. */
extern const struct pipeline guest_pipeline;
