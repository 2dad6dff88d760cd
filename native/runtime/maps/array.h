/* An array is its values, each padded to 8 bytes. */
#pragma once

#include "layout.h"

static inline uint32_t ub_array_lookup(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t index = key[0];
    return index < map->max_entries ? map->offset + index * ub_value_stride(map) : 0;
}
