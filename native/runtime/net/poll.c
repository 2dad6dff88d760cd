/* Runs a pipeline's devices and tasks, and says when it may sleep. */
#include "element.h"
#include "runtime.h"

/* Polling this long after a packet is cheaper than an interrupt for the next. */
enum { SPIN_NS = 200 * 1000 };

static void run_task(struct ub_element *element)
{
    struct ub_pipeline *pipeline = element->pipeline;
    element->due = element->class->task(element);
    struct ub_packets sent = pipeline->sent;
    pipeline->sent.count = 0;
    while (sent.count)
        ub_wave(element, &sent, ub_emit);
}

uint64_t ub_pipeline_step(struct ub_pipeline *pipeline)
{
    pipeline->now = ub_program_clock(pipeline->runtime);
    for (struct ub_element *element = pipeline->tasks; element; element = element->next_task)
        if (element->due <= pipeline->now)
            run_task(element);
    uint64_t sleep = ub_devices_poll(pipeline);
    for (struct ub_element *element = pipeline->tasks; element; element = element->next_task)
        if (element->due != UB_NEVER)
            sleep = ub_min(sleep, element->due - ub_min(element->due, pipeline->now));
    return sleep;
}

void ub_pipeline_run_job(struct ub_pipeline *pipeline)
{
    struct unibpf *runtime = pipeline->runtime;
    bool busy = ub_set_busy(true);
    bool in_command = runtime->in_command;
    runtime->in_command = true;
    pipeline->job(pipeline->job_owner);
    pipeline->job = NULL;
    runtime->in_command = in_command;
    ub_set_busy(busy);
}

uint64_t unibpf_poll(struct unibpf *runtime)
{
    struct ub_pipeline *pipeline = runtime->pipeline;
    if (!pipeline)
        return UB_NEVER;
    if (pipeline->job && !runtime->in_command)
        ub_pipeline_run_job(pipeline);

    struct ub_timing *timing = &pipeline->timing;
    uint64_t pause = timing->polled ? unibpf_port_monotonic_ns() - timing->polled : 0;
    timing->longest_ns = pause > timing->longest_ns ? pause : timing->longest_ns;
    uint64_t sleep = ub_pipeline_step(pipeline);
    uint64_t now = unibpf_port_monotonic_ns();
    if ((pipeline->job && !runtime->in_command) || now - timing->worked < SPIN_NS)
        sleep = 0;
    timing->polled = sleep && !runtime->in_command ? 0 : now;
    return sleep;
}
