#include "flows.h"

#include "element.h"

/* Packets wait while this many flows are looked at. */
enum { SWEEP_STEP = 1024 };

bool ub_flows_init(struct ub_flows *flows, uint32_t capacity, struct ub_element *element,
                   struct ub_text *error)
{
    struct ub_map_definition definition = {UB_HASH, sizeof(union ub_flow_id), sizeof(uint32_t),
                                           2 * capacity, .name = "flows"};
    if (!ub_map_init(&flows->index, &definition, error))
        return false;
    flows->index.definition = NULL;
    struct ub_layout *index = &flows->index.layout;
    /* Aligned, a flow fills one line of the cache, and its two nodes another. */
    size_t line = sizeof(struct ub_flow);
    index->offset = line - sizeof(struct ub_hash_header);
    size_t size = (capacity + 2) * line + ub_hash_operations.memory(index);
    uint8_t *block = ub_element_allocate(element, size, error);
    if (!block)
        return false;
    flows->all = (struct ub_flow *)(block + -(uintptr_t)block % line);
    flows->capacity = capacity;
    index->box = (uint8_t *)(flows->all + capacity);
    index->seed = unibpf_port_random();
    return true;
}

struct ub_flow *ub_flows_add(struct ub_flows *flows, const union ub_flow_id ids[2])
{
    if (flows->count == flows->capacity)
        return NULL;
    uint32_t number = flows->count++ < flows->fresh ? flows->free : flows->fresh++;
    struct ub_flow *flow = &flows->all[number];
    flows->free = flow->next_free;
    *flow = (struct ub_flow){{ids[UB_FORWARD], ids[UB_REPLY]}, .used = true};
    for (uint32_t direction = 0; direction < 2; direction++) {
        uint32_t value = 2 * number + direction;
        if (ub_hash_operations.update(&flows->index, ids[direction].words, &value, UB_ANY)) {
            ub_flows_remove(flows, flow);
            return NULL;
        }
    }
    return flow;
}

void ub_flows_remove(struct ub_flows *flows, struct ub_flow *flow)
{
    ub_hash_operations.remove(&flows->index.layout, flow->ids[UB_FORWARD].words);
    ub_hash_operations.remove(&flows->index.layout, flow->ids[UB_REPLY].words);
    *flow = (struct ub_flow){.next_free = flows->free};
    flows->free = flow - flows->all;
    flows->count--;
}

uint64_t ub_flows_sweep(struct ub_flows *flows, uint64_t now)
{
    for (uint32_t end = ub_min(flows->hand + SWEEP_STEP, flows->fresh); flows->hand < end;) {
        struct ub_flow *flow = &flows->all[flows->hand++];
        if (flow->used && flow->expires <= now)
            ub_flows_remove(flows, flow);
    }
    if (flows->hand < flows->fresh)
        return now;
    flows->hand = 0;
    return flows->count ? now + UB_SECOND : UB_NEVER;
}
