/* A thread's ids in its own pid namespace, on a kernel whose status files have no NSpid. */
#pragma once

#include "sampler/target/live/thread.h"

/* Sets the status's inner_pid and inner_tid. */
void inner_ids_find(pid_t tid, struct thread_status *status);
