/* What helpers share. speculation.h has the rules that they keep to. */
#pragma once

#include "extension.h"
#include "speculation.h"

/* For a helper that must reach outside the box: it starts only once the program really calls it. */
#define UB_FENCED_HELPER(name, a, b, c, d, e)                                                      \
    static inline ub_helper_function name##_behind_fence;                                          \
    UB_HELPER(name, a, b, c, d, e)                                                                 \
    {                                                                                              \
        ub_fence();                                                                                \
        return name##_behind_fence(a, b, c, d, e, run);                                            \
    }                                                                                              \
    UB_HELPER(name##_behind_fence, a, b, c, d, e)

/* Returns whether the reference names a map with one of these types. `*map` is one of the
 * extension's own either way, and every operation on any of those stays in the box. */
static inline bool ub_find_map(struct ub_run *run, uint64_t reference, uint32_t types,
                               struct ub_map **map)
{
    struct ub_extension *extension = run->extension;
    uint64_t index = reference - 1;
    *map = &extension->maps[ub_clamp(index, extension->bundle.map_count)];
    return index < extension->bundle.map_count && types >> (*map)->type->id & 1;
}
