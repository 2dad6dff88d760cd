/* What this guest offers: program types and helpers. The host's verifier is configured from it. */
#pragma once

#include "text.h"

#if defined(__x86_64__)
#define UB_ARCHITECTURE "x86_64"
#elif defined(__aarch64__)
#define UB_ARCHITECTURE "aarch64"
#else
#error "UniBPF has no engines for this architecture"
#endif

#define UB_ABSENT UINT32_MAX

enum ub_program_type_id { UB_ANY_TYPE, UB_EXECUTABLE, UB_BPFFILTER, UB_XDP, UB_TRACER };

struct ub_program_type {
    uint32_t id;
    const char *name;
    bool privileged;
    bool returns_32_bits;
    uint32_t context_size;
    /* Offsets in the context. A pointer there is data_end - data bytes wide. */
    uint32_t data;
    uint32_t data_end;
    uint32_t data_meta;
    uint32_t port;
};

/* The numbers are those of the spec's grammar. */
enum ub_argument {
    UB_ARG_IGNORED,
    UB_ARG_ANYTHING,
    UB_ARG_SIZE,
    UB_ARG_SIZE_OR_ZERO,
    UB_ARG_CONTEXT,
    UB_ARG_MAP,
    UB_ARG_PROGRAM_MAP,
    UB_ARG_KEY,
    UB_ARG_VALUE,
    UB_ARG_READABLE,
    UB_ARG_READABLE_OR_NULL,
    UB_ARG_WRITABLE,
    UB_ARG_UNSUPPORTED,
};

enum ub_return {
    UB_RETURN_INTEGER,
    UB_RETURN_VALUE_OR_NULL,
    UB_RETURN_INTEGER_OR_NEVER,
    UB_RETURN_UNSUPPORTED,
};

struct ub_run;

/* All five arguments are whatever the program chose. A pointer is a box offset. */
typedef uint64_t ub_helper_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                                    struct ub_run *);

#define UB_HELPER(name, a, b, c, d, e)                                                             \
    static uint64_t name(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,               \
                         struct ub_run *run)

struct ub_helper {
    uint32_t id;
    const char *name;
    ub_helper_function *function;
    enum ub_argument arguments[5];
    enum ub_return returns;
    uint32_t only;      /* the one program type that may call it, if any */
    uint32_t map_types; /* bit N admits map type N; 0 admits all */
    const char *trait;  /* what the grammar cannot say; see docs/console.md */
    bool privileged;    /* it reveals the guest's memory or addresses */
    bool fills_store;
    bool uses_extent; /* of the packet, which a burst otherwise leaves out of its slots */
};

/* Each file under helpers/ has one such list, which ends with an empty row. */
extern const struct ub_helper ub_map_helpers[], ub_system_helpers[], ub_printk_helpers[],
    ub_output_helpers[], ub_packet_helpers[], ub_store_helpers[], ub_tracing_helpers[];
extern struct ub_helper ub_application_helpers[];

/* It ends with an empty row. */
extern struct ub_program_type ub_types[];

/* These four return NULL if there is none. */
const struct ub_program_type *ub_type_named(const char *name);
const struct ub_helper *ub_helper_named(const char *name);
/* The entry that the spec words exactly so. A helper must also be offered to this type. */
const struct ub_program_type *ub_spec_find_type(struct ub_span wording);
const struct ub_helper *ub_spec_find_helper(struct ub_span wording,
                                            const struct ub_program_type *type, bool lab);

/* Writes the reply to bpf-helper-info. */
void ub_spec_print(struct ub_text *text, bool lab);
