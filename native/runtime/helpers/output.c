/* Ring buffers and perf events. What does not fit is counted as dropped. */
#include "helper.h"
#include "maps/ringbuf.h"
#include "runtime.h"

#define RINGBUF (1u << UB_RINGBUF)
#define PERF (1u << UB_PERF_EVENT_ARRAY)

UB_HELPER(ringbuf_output, reference, data, size, flags, _5)
{
    struct ub_map *map = NULL;
    if (!ub_find_map(run, reference, RINGBUF, &map))
        return -UB_EINVAL;
    ub_charge_bytes(run, ub_min(size, UB_MAX_EVENT));
    return ub_ringbuf_output(&map->layout, ub_at(run->box, data), size, flags);
}

UB_HELPER(ringbuf_reserve, reference, size, flags, _4, _5)
{
    struct ub_map *map = NULL;
    bool found = ub_find_map(run, reference, RINGBUF, &map);
    return found && !flags ? ub_ringbuf_reserve(&map->layout, size) : 0;
}

UB_HELPER(ringbuf_submit, record, flags, _3, _4, _5)
{
    ub_ringbuf_finish(run->box, record, true);
    return 0;
}

UB_HELPER(ringbuf_discard, record, flags, _3, _4, _5)
{
    ub_ringbuf_finish(run->box, record, false);
    return 0;
}

UB_HELPER(ringbuf_query, reference, question, _3, _4, _5)
{
    struct ub_map *map = NULL;
    if (!ub_find_map(run, reference, RINGBUF, &map))
        return 0;
    const struct ub_ring *ring = ub_ring(&map->layout);
    uint64_t answers[] = {ring->produced - ring->consumed, map->layout.max_entries, ring->consumed,
                          ring->produced};
    return question < UB_COUNT(answers) ? answers[ub_clamp(question, UB_COUNT(answers))] : 0;
}

/* The low half of the flags names a CPU. The next 20 bits ask for that much of the packet too. */
UB_HELPER(perf_event_output, context, reference, flags, data, size)
{
    struct ub_map *map = NULL;
    uint32_t cpu = (uint32_t)flags == UINT32_MAX ? 0 : flags;
    struct ub_span sample = {ub_at(run->box, data), (uint32_t)size};
    struct ub_extent whole = *ub_current_packet(run->box);
    struct ub_span packet = {ub_at(run->box, whole.data), flags >> 32};
    if (!ub_find_map(run, reference, PERF, &map) || flags >> 52)
        return -UB_EINVAL;
    if (packet.size > whole.end - whole.data)
        return -UB_EFAULT;
    if (cpu >= map->layout.max_entries)
        return -UB_E2BIG;
    if (cpu)
        return -UB_ENOENT;
    ub_charge_bytes(run, ub_min(sample.size + packet.size, UB_MAX_EVENT));
    bool sent = ub_extension_emit(run->extension, UB_EVENT_PERF, map, sample, packet);
    return sent ? 0 : -UB_ENOSPC;
}

const struct ub_helper ub_output_helpers[] = {
    {25, "bpf_perf_event_output", perf_event_output,
     .arguments = {UB_ARG_CONTEXT, UB_ARG_MAP, UB_ARG_ANYTHING, UB_ARG_READABLE,
                   UB_ARG_SIZE_OR_ZERO},
     .map_types = PERF, .uses_extent = true},
    {130, "bpf_ringbuf_output", ringbuf_output,
     .arguments = {UB_ARG_MAP, UB_ARG_READABLE, UB_ARG_SIZE_OR_ZERO, UB_ARG_ANYTHING},
     .map_types = RINGBUF},
    {131,
     "bpf_ringbuf_reserve",
     ringbuf_reserve,
     {UB_ARG_MAP, UB_ARG_UNSUPPORTED, UB_ARG_ANYTHING},
     UB_RETURN_UNSUPPORTED,
     .map_types = RINGBUF,
     .trait = "reserves-record"},
    {132,
     "bpf_ringbuf_submit",
     ringbuf_submit,
     {UB_ARG_UNSUPPORTED, UB_ARG_ANYTHING},
     .trait = "takes-record"},
    {133,
     "bpf_ringbuf_discard",
     ringbuf_discard,
     {UB_ARG_UNSUPPORTED, UB_ARG_ANYTHING},
     .trait = "takes-record"},
    {134, "bpf_ringbuf_query", ringbuf_query, {UB_ARG_MAP, UB_ARG_ANYTHING}, .map_types = RINGBUF},
    {0},
};
