#include "probes.h"

#include "calls.h"
#include "extension.h"
#include "runtime.h"

#include <unibpf/contexts.h>

enum { CHAINS = 4096 };

/* One extension on one function. */
struct probe {
    uintptr_t site; /* 0 once it is detached */
    struct probe *next;
    struct ub_extension *extension;
    uintptr_t function;
    uint64_t serial;
    struct probe *next_free; /* apart from `next`, so that a walk survives a detach */
    uint32_t position;
    uint8_t moments;
    uint8_t original[UB_SITE_SIZE];
};

/* A trampoline is told nothing but its site, so there is one table for the whole image. A chain
 * changes by single stores, since an interrupt may walk it at any time. */
static struct {
    struct probe *volatile chains[CHAINS];
    struct probe *free;
    uint32_t count;
    uint64_t serial;
    struct probe pool[UB_MAX_PROBES];
} *probes;

static struct probe *volatile *chain_of(uintptr_t site)
{
    return &probes->chains[ub_scatter(site, CHAINS)];
}

/* The first probe at a site, of one extension or of any. */
static struct probe *find(uintptr_t site, const struct ub_extension *extension)
{
    struct probe *probe = *chain_of(site);
    while (probe && (probe->site != site || (extension && probe->extension != extension)))
        probe = probe->next;
    return probe;
}

static uint32_t position_at(struct ub_span sites, size_t offset)
{
    return *(const ub_box_u32 *)(sites.start + offset);
}

static uintptr_t site_at(struct ub_span sites, size_t offset)
{
    struct unibpf_image image = unibpf_port_image();
    uint32_t position = position_at(sites, offset);
    return position < image.site_count ? image.sites[position] : 0;
}

static void add(struct ub_extension *extension, uintptr_t site, uint32_t position, uint8_t moments)
{
    const struct probe *other = find(site, NULL);
    struct probe *probe = probes->free ? probes->free : &probes->pool[probes->count];
    probes->free = probe->next_free;
    probes->count++;
    *probe = (struct probe){site,
                            .extension = extension,
                            ub_site_function(site),
                            ++probes->serial,
                            .position = position,
                            moments};
    if (other)
        memcpy(probe->original, other->original, UB_SITE_SIZE);
    else
        ub_site_is_free(site, probe->original);

    struct probe *volatile *link = chain_of(site);
    while (*link)
        link = &(*link)->next;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    *link = probe;
    if (!other)
        ub_site_arm(site);
}

static void take_out(struct probe *probe)
{
    uintptr_t site = probe->site;
    struct probe *volatile *link = chain_of(site);
    while (*link != probe)
        link = &(*link)->next;
    *link = probe->next;
    probe->site = 0;
    probe->next_free = probes->free;
    probes->free = probe;
    probes->count--;
    if (!find(site, NULL))
        unibpf_port_patch((void *)site, probe->original, UB_SITE_SIZE);
}

static bool make_table(struct ub_text *error)
{
    if (!probes)
        probes = ub_allocate(sizeof(*probes));
    return (probes && ub_calls_init()) || ub_fail(error, "the guest is out of memory");
}

bool ub_probes_attach(struct ub_extension *extension, struct ub_span sites, unsigned moments,
                      struct ub_text *error)
{
    if (extension->type->id != UB_TRACER)
        return ub_fail(error, "a probe must have the type tracer, and this has the type %s",
                       extension->type->name);
    if (!unibpf_port_image().site_count)
        return ub_fail(error, "this guest has no function that can be probed");
    if (!make_table(error))
        return false;
    if (probes->count + sites.size / 4 > UB_MAX_PROBES)
        return ub_fail(error, "a guest has at most %u probes", UB_MAX_PROBES);
    for (size_t at = 0; at < sites.size; at += 4) {
        uintptr_t site = site_at(sites, at);
        if (!site || !(find(site, NULL) || ub_site_is_free(site, (uint8_t[UB_SITE_SIZE]){0})))
            return ub_fail(error, "site %u does not hold the no-ops of %s", position_at(sites, at),
                           "-fpatchable-function-entry=5");
    }

    ub_calls_sweep();
    for (size_t at = 0; at < sites.size; at += 4) {
        struct probe *known = find(site_at(sites, at), extension);
        if (known)
            known->moments |= moments;
        else
            add(extension, site_at(sites, at), position_at(sites, at), moments);
    }
    return true;
}

void ub_probes_detach(struct ub_extension *extension, struct ub_span sites)
{
    for (size_t at = 0; probes && at < sites.size; at += 4) {
        struct probe *probe = find(site_at(sites, at), extension);
        if (probe)
            take_out(probe);
    }
    for (size_t i = 0; probes && !sites.size && i < CHAINS; i++)
        for (struct probe *probe = probes->chains[i]; probe; probe = probe->next)
            if (probe->extension == extension)
                take_out(probe);
}

void ub_probes_hand_over(const struct ub_extension *from, struct ub_extension *to)
{
    for (size_t i = 0; probes && to->type->id == UB_TRACER && i < CHAINS; i++)
        for (struct probe *probe = probes->chains[i]; probe; probe = probe->next)
            if (probe->extension == from)
                probe->extension = to;
}

void ub_probes_list(const struct ub_extension *extension, struct ub_text *reply)
{
    for (size_t i = 0; probes && i < CHAINS; i++)
        for (const struct probe *probe = probes->chains[i]; probe; probe = probe->next)
            if (probe->extension == extension)
                ub_write_hex(reply, &probe->position, sizeof(probe->position));
}

/* ---- From the trampolines ---- */

/* What a probe is told of a call. */
struct moment {
    const uint64_t *arguments;
    const uintptr_t *slot;
    bool returning;
    uint64_t result;
    uint64_t elapsed_ns;
};

/* All loads come before the stores into the box. A processor that does not speculate past stores,
 * as in many VMs, would otherwise wait at each. */
static inline __attribute__((always_inline)) void fire(const struct probe *probe, struct moment now)
{
    enum {
        DATA = UB_CONTEXT + offsetof(struct tracer_md, ctx),
        END = DATA + sizeof(struct UbpfTracerCtx)
    };
    struct ub_extension *extension = probe->extension;
    struct tracer_md *context = (struct tracer_md *)(extension->run.box + UB_CONTEXT);
    const uint64_t *in = now.arguments;
    if (__builtin_expect(extension->run.in_use, 0)) { /* by a run that the host has asked for */
        extension->history.skipped++;
        return;
    }
    uintptr_t caller =
        *now.slot == (uintptr_t)ub_return_trampoline ? ub_call_caller(now.slot) : *now.slot;
    *context = (struct tracer_md){(char *)DATA,
                                  (char *)END,
                                  DATA,
                                  {probe->function},
                                  {in[0], in[1], in[2], in[3], in[4], in[5]},
                                  caller,
                                  (uintptr_t)now.slot,
                                  now.returning,
                                  now.result,
                                  now.elapsed_ns};
    ub_set_only_packet(extension->run.box, (struct ub_extent){DATA, DATA, DATA, END, END});
    uint64_t value = 0;
    if (!ub_run_once(&extension->run, &value))
        ub_probes_detach(extension, (struct ub_span){0});
}

static void skip(uintptr_t site, unsigned moments)
{
    for (const struct probe *probe = *chain_of(site); probe; probe = probe->next)
        probe->extension->history.skipped += probe->site == site && (probe->moments & moments);
}

static void await_return(struct ub_registers *registers, uintptr_t site)
{
    struct ub_call *call = ub_call_begin(&registers->caller);
    if (!call) {
        skip(site, UB_AT_RETURN);
        return;
    }
    call->site = site;
    call->newest_probe = probes->serial;
    memcpy(call->arguments, registers->arguments, sizeof(call->arguments));
    call->entered_ns = ub_program_clock(find(site, NULL)->extension->runtime);
}

void ub_on_entry(struct ub_registers *registers)
{
    uintptr_t site = registers->resume - UB_SITE_SIZE;
    if (ub_set_busy(true)) {
        skip(site, UB_AT_ENTRY | UB_AT_RETURN);
        return;
    }
    unsigned moments = 0;
    for (const struct probe *probe = *chain_of(site); probe; probe = probe->next) {
        if (probe->site == site && probe->moments & UB_AT_ENTRY)
            fire(probe, (struct moment){registers->arguments, &registers->caller});
        moments |= probe->site == site ? probe->moments : 0;
    }
    if (moments & UB_AT_RETURN)
        await_return(registers, site);
    ub_set_busy(false);
}

void ub_on_return(struct ub_registers *registers)
{
    bool busy = ub_set_busy(true);
    const struct ub_call *call = ub_call_end(&registers->resume);
    uint64_t now = 0;
    if (busy)
        skip(call->site, UB_AT_RETURN);
    for (const struct probe *probe = *chain_of(call->site); probe && !busy; probe = probe->next) {
        if (probe->serial <= call->newest_probe && probe->site == call->site &&
            probe->moments & UB_AT_RETURN) {
            now = now ? now : ub_program_clock(probe->extension->runtime);
            fire(probe, (struct moment){call->arguments, &registers->resume, true,
                                        registers->result, now - call->entered_ns});
        }
    }
    ub_set_busy(busy);
}
