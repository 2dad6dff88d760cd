/* The bundle format and its one parser, for the guest and the host. See docs/bundles.md. */
#pragma once

#include "abi.h"
#include "text.h"

#define UB_MAGIC "\x89UniBPF\n"
#define UB_NO_MAP UINT32_MAX

enum {
    UB_FORMAT_VERSION = 1,
    UB_ED25519 = 1,
    UB_KEY_SIZE = 32,
    UB_SIGNATURE_SIZE = 64,
    UB_NAME_SIZE = 64,
};

/* A bundle is this header, its sections, and a signature of all that. */
struct ub_header {
    uint8_t magic[8];
    uint16_t version;
    uint16_t algorithm;
    uint32_t size; /* of the whole bundle */
    uint8_t key[UB_KEY_SIZE];
};

/* Followed by `size` bytes, padded to a multiple of 8. */
struct ub_section {
    uint32_t type;
    uint32_t size;
};

enum ub_section_type {
    UB_SECTION_CLAIMS = 1,
    UB_SECTION_TYPE = 2,    /* the program type, as the spec words it */
    UB_SECTION_HELPER = 3,  /* one helper, as the spec words it */
    UB_SECTION_MAP = 4,     /* ub_map_definition, then its first entries */
    UB_SECTION_PROGRAM = 5, /* a name, then instructions */
    UB_SECTION_NATIVE = 6,  /* ub_native_header, then machine code */
    UB_SECTION_PARTS = 7,   /* a ub_part for each map and writable global, by id */
    UB_SECTION_ELEMENT = 8, /* in a pipeline's bundle: one element, as ub_section settings */
    /* A reader skips a type that it does not know if this bit is set, and refuses it otherwise. */
    UB_SECTION_OPTIONAL = 1 << 30,
    UB_SECTION_NOTES = UB_SECTION_OPTIONAL | 1, /* JSON, for hosts */
};

/* A guest refuses any other bit, since it might ask for a defence. */
enum ub_check {
    UB_VERIFIED = 1,
    UB_STRICT_DIVISION = 2,
    UB_TERMINATION = 4,
    UB_HARDWARE_ISOLATION = 8,
    UB_WITHOUT_BOX = 16,
    UB_WITHOUT_BUDGET = 32,
    UB_ALL_CHECKS = 63,
};

struct ub_claims {
    uint32_t abi;
    uint32_t checks;
    uint64_t not_before; /* Unix seconds; 0 for no limit */
    uint64_t not_after;
    char verifier[UB_NAME_SIZE];
};

struct ub_map_definition {
    uint32_t type;
    uint32_t key_size;
    uint32_t value_size;
    uint32_t max_entries;
    uint32_t flags; /* Linux's, and UB_MAP_DATA */
    uint32_t inner; /* the map whose shape a map of maps holds, or UB_NO_MAP */
    char name[UB_NAME_SIZE];
};

enum {
    UB_MAP_READ_ONLY = 1 << 7, /* BPF_F_RDONLY_PROG */
    UB_MAP_DATA = 1 << 30,     /* a section of globals: one value, of any size */
};

/* What a replace compares. The two hashes are the host's. */
struct ub_part {
    uint64_t id;     /* of its whole name */
    uint64_t layout; /* of its C types */
    uint32_t map;
    uint32_t is_global;
    uint32_t offset; /* of a global, in its section */
    uint32_t size;
    char name[UB_NAME_SIZE];
};

struct ub_native_header {
    char architecture[8];
    uint32_t program;
    uint32_t entry;
};

/* A parsed bundle. It points into the bytes that it was parsed from. */
struct ub_bundle {
    const struct ub_header *header;
    const struct ub_claims *claims;
    struct ub_span type;
    struct ub_span notes;
    const struct ub_part *parts;
    uint32_t part_count;
    uint32_t helper_count;
    uint32_t map_count;
    uint32_t program_count;
    uint32_t native_count;
    struct ub_span helpers[UB_MAX_HELPERS];
    struct ub_bundle_map {
        const struct ub_map_definition *definition;
        struct ub_span entries;
    } maps[UB_MAX_MAPS];
    struct ub_bundle_program {
        const char *name;
        struct ub_span code;
    } programs[UB_MAX_PROGRAMS];
    struct ub_bundle_native {
        const struct ub_native_header *header;
        struct ub_span code;
    } natives[4 * UB_MAX_PROGRAMS];
};

/* Checks the fixed header alone, so that the caller can decide whether it trusts the key.
 * `bytes` is aligned to 8. */
const struct ub_header *ub_bundle_header(struct ub_span bytes, struct ub_text *error);
/* Checks the header and the signature, and then gives the bytes of the sections. */
bool ub_bundle_open(struct ub_span bytes, struct ub_span *sections, struct ub_text *error);
/* Takes the next section. Returns false if there is none, or if it runs past the end. */
bool ub_take_section(struct ub_span *sections, uint32_t *type, struct ub_span *body);
/* The body of the first one of this type. Its start is NULL if there is none. */
struct ub_span ub_find_section(struct ub_span sections, uint32_t type);
/* Opens the bundle of a program, and only then reads its sections. */
bool ub_bundle_parse(struct ub_bundle *bundle, struct ub_span bytes, struct ub_text *error);
