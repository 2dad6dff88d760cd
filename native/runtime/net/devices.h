/* A pipeline's network devices. The host stands in for one that the port does not have. */
#pragma once

#include "packet.h"

struct ub_element;
struct ub_pipeline;

struct ub_device {
    bool wanted; /* by an element */
    bool open;
    struct ub_element *source; /* its first FromDevice, whose state is the next */
    uint32_t lent[2];          /* in each direction */
    struct ub_packets backlog;
    uint64_t progressed; /* when it last took from its backlog, or 0 if that is empty */
    uint64_t served;     /* when its last wave ended */
    uint32_t feeders;    /* a bit for each device that has added to the backlog */
    uint32_t holds_up;   /* a bit for each device that must wait for this one */
};

void ub_devices_open(struct ub_pipeline *pipeline);
/* Receives a wave from each, and sends what waits. Returns how long they can do without. */
uint64_t ub_devices_poll(struct ub_pipeline *pipeline);
/* Runs frames that came from a device, or from the host in its place. */
void ub_device_receive(struct ub_pipeline *pipeline, uint32_t number, struct ub_packets *frames);
/* A drop is counted for `element`. Returns UB_TAKEN. */
uint32_t ub_device_send(struct ub_element *element, uint32_t number, struct ub_packet *packet);
