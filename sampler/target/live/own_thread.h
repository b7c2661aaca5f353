/* What the scheduler says of the calling thread. */
#pragma once

#include "sampler/target/live/thread.h"

#include <sched.h>

struct own_thread {
    int schedstat, sched; /* -1 on a kernel without them */
    cpu_set_t cpus;       /* those that it may run on */
};

void own_thread_init(struct own_thread *self);
void own_thread_deinit(struct own_thread *self);

/* Zeros when unknown. */
struct run_mark own_thread_mark(const struct own_thread *self);
/* See charge_time_parse. */
bool own_thread_charge_time(const struct own_thread *self, int64_t *time);

bool proc_shows_kernel_stacks(void);
/* Whether some CPUs stop their ticks while a thread runs (nohz_full). */
bool cpus_may_stop_ticking(void);
