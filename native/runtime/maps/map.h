/* Map types. To add one, write its operations in a file and give it a row in map.c. */
#pragma once

#include "bundle.h"
#include "layout.h"

struct ub_map;

/* Receives one entry of a dump. The pointers may lead into the box. */
struct ub_visitor {
    void (*visit)(struct ub_visitor *self, const void *key, const void *value);
};

/* An operation that a type lacks is NULL. Values are passed by address, in or outside the box. */
struct ub_map_operations {
    /* Returns what is wrong with the shape, or NULL. */
    const char *(*check)(const struct ub_layout *map);
    uint64_t (*memory)(const struct ub_layout *map);
    /* Returns the box offset of the value, or 0. */
    uint32_t (*lookup)(const struct ub_layout *map, const uint64_t *key);
    int (*update)(const struct ub_map *map, const uint64_t *key, const void *value, uint64_t flags);
    int (*remove)(const struct ub_layout *map, const uint64_t *key);
    /* Copies the next value out of a map without keys. */
    int (*take)(const struct ub_map *map, void *value, bool remove);
    /* Visits at most UB_MAX_CHAIN entries at one position. Returns false past the last one. */
    bool (*dump)(const struct ub_map *map, uint32_t position, struct ub_visitor *visitor);
};

/* In a map of programs or of maps, a value is an index into the bundle's list plus one. */
enum ub_holds { UB_HOLDS_DATA, UB_HOLDS_PROGRAMS, UB_HOLDS_MAPS };

struct ub_map_type {
    enum ub_map_type_id id;
    enum ub_holds holds;
    const char *name;
    const struct ub_map_operations *operations;
};

struct ub_map {
    struct ub_layout layout;
    const struct ub_map_type *type;
    const struct ub_map_definition *definition;
    uint32_t work;    /* what one operation takes from the budget */
    bool has_records; /* it is a ring buffer, and no replace has taken it over */
};

struct ub_key {
    uint64_t words[UB_MAX_KEY / 8];
};

/* It ends with an empty row. */
extern const struct ub_map_type ub_map_types[];

/* Finds the type and checks the shape. The map gets its place in a box later. */
bool ub_map_init(struct ub_map *map, const struct ub_map_definition *definition,
                 struct ub_text *error);
/* What a mispredicted helper finds in an extension that has no maps. */
struct ub_map ub_map_stand_in(uint8_t *box);
/* Whether the map's memory is sealed once it has its first contents. */
bool ub_map_is_constant(const struct ub_map *map);

static inline const uint64_t *ub_key_read(struct ub_key *key, const struct ub_map *map,
                                          const void *bytes)
{
    key->words[ub_min(map->layout.key_size / 8, UB_COUNT(key->words) - 1)] = 0;
    return memcpy(key->words, bytes, map->layout.key_size);
}

extern const struct ub_map_operations ub_array_operations, ub_reference_array_operations,
    ub_perf_operations, ub_hash_operations, ub_lru_operations, ub_lpm_operations,
    ub_queue_operations, ub_ringbuf_operations;
