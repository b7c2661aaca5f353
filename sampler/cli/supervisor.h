/* psample is two processes. The one that the user started only passes on signals and the exit
 * status. Its child, the worker, does everything else, outside the job's process group. So no
 * signal that is meant for psample, not even SIGKILL or SIGSTOP, can catch the worker while it
 * holds or has patched a target: the worker sees the supervisor go, and ends in order. */
#pragma once

#include "base/error.h"

#include <signal.h>
#include <stdbool.h>

enum order_kind { ORDER_NONE, ORDER_END, ORDER_PAUSE, ORDER_RESUME, ORDER_ORPHANED };

struct order {
    enum order_kind kind;
    int signal; /* ORDER_END: one that a launched command has not had too, or 0 */
};

/* The worker's side. */
struct supervisor {
    int socket, signals; /* readable when there is an order */
    sigset_t original_mask;
};

/* Forks. Returns only in the worker, or with an error. */
MUST_CHECK struct error *supervisor_start(struct supervisor *supervisor, int ready_fd);
/* Call once every child that belongs in the job has been forked. */
void supervisor_leave_job(void);

/* Does not wait. */
struct order supervisor_next_order(struct supervisor *supervisor);
/* Answers ORDER_PAUSE: nothing is held, so the supervisor may stop. */
void supervisor_confirm_pause(const struct supervisor *supervisor);
