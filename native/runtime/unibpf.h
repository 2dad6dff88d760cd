/* For applications: let an operator's programs make your decisions. See docs/applications.md.
 *
 * Register a program type, the helpers that it needs, and a hook; then call the hook. What is
 * registered must stay in memory. Each unibpf_add_* returns NULL, or says why it cannot. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A program of this type lies in SEC(name), and gets a copy of the context. */
struct unibpf_type {
    const char *name;
    size_t context_size;
    /* The context starts with two pointers, which the runtime aims at a copy of the hook's data. */
    bool has_data;
    /* Its programs may read all of the guest's memory. */
    bool privileged;
};

/* One letter for each of up to five arguments: 'n' is a number, 'r' is memory to read and 'w' is
 * memory to write. Each of the last two stands for two arguments, a pointer and its size.
 *
 * The runtime checks that memory first, so the function gets a plain pointer. It must not block,
 * yield or keep the pointer. A program declares it `extern`, by its name. */
struct unibpf_helper {
    const char *name;
    const char *arguments;
    uint64_t (*function)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    const char *only; /* the one program type that may call it, or NULL */
};

struct unibpf_hook {
    const char *name;
    const char *type; /* one of yours, or a built-in one */
    void *attached;   /* the runtime's */
};

const char *unibpf_add_type(const struct unibpf_type *type);
const char *unibpf_add_helper(const struct unibpf_helper *helper);
const char *unibpf_add_hook(struct unibpf_hook *hook);

/* Returns the attached program's result. Returns `fallback` if there is none, if it faults, if the
 * runtime is busy, or if the data is longer than 65534 bytes. `context` and `data` may be NULL. */
uint64_t unibpf_call(struct unibpf_hook *hook, const void *context, const void *data, size_t size,
                     uint64_t fallback);

#ifdef __cplusplus
}
#endif
