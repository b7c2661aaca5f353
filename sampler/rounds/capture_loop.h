/* The capture thread: owns the engine, keeps the schedule, and takes the rounds. */
#pragma once

#include "sampler/common/control.h"
#include "sampler/rounds/schedule.h"
#include "sampler/rounds/shortfalls.h"

/* Outlives the threads that run it, since ending one is the only way to let go of a thread that
 * cannot stop. */
struct capture_loop {
    struct control *control;
    struct engine_host host;
    struct targets targets;
    /* For each of host.pids, until the start takes it. NULL for a launched command. */
    struct target **handles;

    struct schedule schedule;
    int64_t start, end; /* monotonic; 0 until then */
    int64_t next_segment;
    struct rate_shortfalls shortfalls;
    struct run_mark own_mark; /* the capture thread's, at the last round */

    bool wants_new_thread; /* otherwise the recording is over */
    struct error *error;
};

/* A thread's start routine, given the loop. Returns when the recording is over, or paused, or the
 * engine is spent.
 */
void *capture_loop_run(void *argument);

/* Once no thread runs it any more: tells the recording thread to finish. */
void capture_loop_finish(struct capture_loop *loop);
