/* Uprobes, as events in tracefs.
 *
 * One event holds any number of probes, so a thread needs one descriptor for them all. A definition
 * does nothing until perf opens it for a thread, and then only in that thread's process. The kernel
 * restores the code when the descriptors close, however we end. */
#pragma once

#include "base/array.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct uprobe_event {
    uint64_t id;
    /* Closing an event's last descriptor takes a grace period of the kernel's, tens of
     * milliseconds. So that of the last thread to end is kept. */
    int kept_fd;
    pid_t kept_tid;
};

struct uprobe_events {
    int root, control; /* tracefs, and its uprobe_events */
    char group[48];
    ARRAY(struct uprobe_event) events;
    size_t ring_count;
};

/* Fails, and needs no deinit, if uprobes are not permitted. */
MUST_CHECK struct error *uprobe_events_init(struct uprobe_events *events);
void uprobe_events_deinit(struct uprobe_events *events);

/* A place in an open file. */
struct uprobe_place {
    int file;
    uint64_t offset;
};

/* Adds an event, unless there are no places. */
MUST_CHECK struct error *uprobe_events_define(struct uprobe_events *events,
                                              const struct uprobe_place *places, size_t count);
