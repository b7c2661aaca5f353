/* The processes and threads behind event samples, followed through the kernel's fork, comm, mmap
 * and exit records, so that those which are gone before they could be looked at are known too. */
#pragma once

#include "sampler/engine/engine.h"
#include "sampler/engine/perf/ring_set.h"
#include "sampler/engine/perf/sample.h"
#include "sampler/target/live/thread.h"

#define TASK_RECORD_SAMPLE_TYPE (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

struct task_table {
    const struct engine_host *host;
    struct perf_ring_set *records; /* borrowed: what waits there tells whether /proc is ahead */
    struct task_process *processes;
    int64_t next_sweep, next_census;
};

/* The event that brings those records. */
struct perf_event_attr task_record_attributes(void);

/* Posts the exits that were seen. */
void task_table_deinit(struct task_table *table);

/* Starts following a process that exists. One that is about to call exec is not posted until then.
 */
void task_table_add(struct task_table *table, pid_t pid, bool awaits_exec);
void task_table_apply(struct task_table *table, const struct perf_event_header *record,
                      int64_t time);
/* Before a sample: posts the records that it needs, and drops registers that belong to the program
 * before an exec. False for a process that is not a target. */
bool task_table_announce(struct task_table *table, struct perf_sample *sample);
/* Posts and forgets what has exited. All records before this monotonic time have been handled. */
void task_table_sweep(struct task_table *table, int64_t time);

/* Appends the threads that the followed processes have now, according to /proc. */
void task_table_list_threads(const struct task_table *table, struct id_array *tids);
/* Whether the thread's birth is among the waiting records, and so it has inherited our events. */
bool task_table_saw_birth(const struct task_table *table, pid_t tid);
