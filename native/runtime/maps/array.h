/* An array is its values, each padded to 8 bytes. */
#pragma once

#include "layout.h"

static inline uint32_t ub_array_lookup(const struct ub_layout *map, const uint64_t *key)
{
    uint32_t index = key[0];
    return index < map->max_entries ? map->offset + index * ub_value_stride(map) : 0;
}

static inline int ub_array_update(const struct ub_layout *map, const uint64_t *key,
                                  const void *value, uint64_t flags)
{
    uint32_t offset = ub_array_lookup(map, key);
    if (flags > UB_EXIST)
        return -UB_EINVAL;
    if (!offset)
        return -UB_E2BIG;
    if (flags == UB_NOEXIST)
        return -UB_EEXIST;
    ub_copy(ub_at(map->box, offset), value, map->value_size);
    return 0;
}
