/* One thread's uprobe hits. Each thread has its own ring, so they come in order, and a loss is
 * reported at the very place where it happened. A zeroed one with a tid is ready for use. */
#pragma once

#include "sampler/engine/host/probes.h"
#include "sampler/engine/perf/ring.h"
#include "sampler/engine/trace/function/uprobe_events.h"

#include <signal.h>

/* It gives the tracer a stop when a library is loaded, and is ignored if the tracer has died. */
#define UPROBE_STOP_SIGNAL SIGURG

struct uprobe_thread {
    pid_t tid;
    ARRAY(int) fds; /* by event */
    bool stops;
    int stop_fd; /* if it stops */
    struct perf_ring ring;
    uint64_t hits_read;
};

enum uprobe_reading { UPROBE_NONE, UPROBE_HIT, UPROBE_LOSS };

/* Opens the events that are new to the thread. Its having ended is no error. */
MUST_CHECK struct error *uprobe_thread_catch_up(struct uprobe_thread *thread,
                                                struct uprobe_events *events);
/* Makes a hit at this runtime address, in this event, raise UPROBE_STOP_SIGNAL. Only the first call
 * counts. */
MUST_CHECK struct error *uprobe_thread_stop_at(struct uprobe_thread *thread,
                                               const struct uprobe_event *event, uint64_t address);
/* Sets the frame's pc, sp and flags, and the monotonic time, for UPROBE_HIT. */
enum uprobe_reading uprobe_thread_read(struct uprobe_thread *thread, struct trap_frame *frame,
                                       int64_t *time);
/* Ends the hits, and returns how many there were in all, read or not. */
uint64_t uprobe_thread_disable(const struct uprobe_thread *thread);
/* With `lives_on`, the thread's code is restored by the time that this returns. */
void uprobe_thread_deinit(struct uprobe_thread *thread, struct uprobe_events *events,
                          bool lives_on);

bool uprobe_raised(const struct uprobe_thread *thread, const siginfo_t *info);
