/* What the worker's threads share: requests to the capture thread, and figures for the user. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Blocked in every thread. An engine that sleeps in waitid unblocks it, and may also aim a timer
 * with it at its own thread. SIGCHLD is blocked in every thread too. */
#define ENGINE_WAKE_SIGNAL SIGUSR2

struct control {
    int capture_wake_fd, main_wake_fd;
    int reap_alarm_fd; /* see struct engine_host */
    _Atomic pid_t capture_tid;

    atomic_bool engine_ready; /* a launched command may now exec */
    atomic_bool started;      /* it has */
    atomic_bool paused, ending;
    atomic_bool roots_exited;                  /* every process that the user named has */
    atomic_bool capture_ended, recorder_ended; /* the thread is about to return */
    atomic_bool give_up; /* the user wants out: do not wait for a stalled reader */
    atomic_bool found_hang;

    _Atomic int64_t heartbeat; /* when the capture thread last came round; 0 while it sleeps */
    _Atomic uint64_t rounds, samples, threads, stacks, whole_stacks;
};

MUST_CHECK struct error *control_init(struct control *control);
void control_deinit(struct control *control);

void control_wake_capture(struct control *control);
void control_wake_main(struct control *control);
void control_request_end(struct control *control);
/* Clears a wake descriptor. */
void control_drain(int wake_fd);
