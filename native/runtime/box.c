#include "box.h"

#include "memory.h"
#include "run.h"
#include "runtime.h"

#define LOWER_GUARD ((size_t)2 * UB_BOX_MARGIN)
#define RESERVED (LOWER_GUARD + UB_BOX_SPAN + LOWER_GUARD)
#define LARGE_PAGE ((uint64_t)2 << 20)
/* About what an emulated guest can zero between two polls of its devices. */
#define COMMIT_STEP ((size_t)256 << 10)

__attribute__((weak)) const char *unibpf_port_isolation(uint32_t *rights)
{
    return "its port does not offer it";
}

__attribute__((weak)) bool unibpf_port_expose(void *start, size_t size)
{
    return false;
}

__attribute__((weak)) void unibpf_port_isolating(bool begins)
{
}

__attribute__((weak)) void unibpf_port_expose_code(const void *start, size_t size)
{
}

__attribute__((weak)) uint32_t unibpf_port_run_isolated(struct unibpf_registers *registers,
                                                        const void *box)
{
    __builtin_trap();
}

static bool commit(const struct ub_box *box, int64_t offset, uint32_t size)
{
    for (size_t done = 0; done < size; done += COMMIT_STEP) {
        size_t step = ub_min(ub_round_up(size - done, UNIBPF_PAGE), COMMIT_STEP);
        if (done)
            ub_yield();
        uint8_t *start = box->base + offset + done;
        if (!unibpf_port_commit(start, step) || (box->exposed && !unibpf_port_expose(start, step)))
            return false;
    }
    return true;
}

static struct ub_box *create(uint32_t most_areas, bool exposed)
{
    enum { STACK_SIZE = UB_MAX_FRAMES * UB_FRAME_SIZE };
    struct ub_box *box = ub_allocate(sizeof(*box) + most_areas * sizeof(box->areas[0]));
    uint8_t *start = box ? unibpf_port_reserve(RESERVED) : NULL;
    if (!start) {
        ub_free(box);
        return NULL;
    }
    *box = (struct ub_box){start + LOWER_GUARD, exposed, .users = 1, .most_areas = most_areas};
    if (commit(box, UB_STACK_TOP - STACK_SIZE, STACK_SIZE) &&
        commit(box, UB_CONTEXT, UNIBPF_PAGE) && commit(box, UB_SLOTS, UNIBPF_PAGE) &&
        commit(box, UB_SCRATCH, UNIBPF_PAGE) && commit(box, UB_PACKET, UB_PACKET_AREA) &&
        (!exposed ||
         commit(box, -UB_ISOLATED_STACK_END - UB_ISOLATED_STACK_SIZE, UB_ISOLATED_STACK_SIZE)))
        return box;
    ub_box_leave(box);
    return NULL;
}

struct ub_box *ub_box_create(uint32_t most_areas)
{
    return create(most_areas, false);
}

struct ub_box *ub_box_create_exposed(uint32_t most_areas)
{
    return create(most_areas, true);
}

void ub_box_leave(struct ub_box *box)
{
    if (box && !--box->users) {
        unibpf_port_release(box->base - LOWER_GUARD, RESERVED);
        ub_free(box);
    }
}

/* The first gap that is wide enough. An unmapped page follows each area. A large one starts where a
 * large page can, since its first part is the most used. */
uint32_t ub_area_take(struct ub_box *box, uint64_t size, const char *kind, const char *what,
                      struct ub_text *error)
{
    struct ub_area *area = box->areas;
    struct ub_area *end = area + box->area_count;
    uint64_t alignment = size >= 2 * LARGE_PAGE ? LARGE_PAGE : UNIBPF_PAGE;
    uint64_t offset = ub_round_up(UB_FIRST_MAP, alignment);
    size = ub_round_up(size, UNIBPF_PAGE);
    for (; area < end && offset + size >= area->offset; area++)
        offset = ub_round_up(area->offset + area->size + UNIBPF_PAGE, alignment);
    if (offset + size > UB_MAPS_END)
        return ub_fail(error, "the maps need more than the 2 GiB that a box has for them");
    if (box->area_count == box->most_areas)
        return ub_fail(error, "this box holds at most %u maps", box->most_areas);

    memmove(area + 1, area, (end - area) * sizeof(*area));
    *area = (struct ub_area){offset, size, 1};
    box->area_count++;
    if (commit(box, (uint32_t)offset, size))
        return offset;
    ub_area_leave(box, offset);
    return ub_fail(error, "the guest is out of memory: %s %s needs %lu KiB", kind, what,
                   size >> 10);
}

static struct ub_area *area_at(struct ub_box *box, uint32_t offset)
{
    struct ub_area *area = box->areas;
    while (area->offset != offset)
        area++;
    return area;
}

void ub_area_share(struct ub_box *box, uint32_t offset)
{
    area_at(box, offset)->users++;
}

void ub_area_leave(struct ub_box *box, uint32_t offset)
{
    struct ub_area *area = offset ? area_at(box, offset) : NULL;
    if (!area || --area->users)
        return;
    if (area->size)
        unibpf_port_decommit(box->base + offset, area->size);
    memmove(area, area + 1, (box->areas + --box->area_count - area) * sizeof(*area));
}

bool ub_area_seal(struct ub_box *box, uint32_t offset)
{
    return unibpf_port_seal(box->base + offset, area_at(box, offset)->size, UNIBPF_READ_ONLY);
}

bool ub_box_covers(const uint8_t *box, uintptr_t address)
{
    return address - ((uintptr_t)box - LOWER_GUARD) < RESERVED;
}
