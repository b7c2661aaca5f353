/* The one ordered queue from the capture thread, which must never do slow work, to the recording
 * thread, which unwinds, gathers evidence and writes. Posting never blocks, from any thread. */
#pragma once

#include "format/record.h"
#include "sampler/target/live/process.h"
#include "sampler/target/snapshot.h"

struct pipeline;

/* Any record but a process, a mapping or a sample, which have their own calls. */
void pipeline_post_record(struct pipeline *pipeline, const struct record *record);

/* A process is new or has called exec: it gets a new address space. `process` is shared, and is
 * NULL for one that was gone too soon to open, whose mappings are then all posted. */
void pipeline_post_process(struct pipeline *pipeline, const struct process_record *record,
                           struct target *process);
/* The same for a child of fork, which starts with its parent's mappings. */
void pipeline_post_fork(struct pipeline *pipeline, const struct process_record *record,
                        struct target *process);
/* For an engine that learns of mappings as they are made. */
void pipeline_post_mapping(struct pipeline *pipeline, const struct mapping_record *record);
void pipeline_post_process_end(struct pipeline *pipeline, pid_t pid);

/* Each takes the snapshot. The first becomes a sample, the second a syscall_stack record. */
void pipeline_post_sample(struct pipeline *pipeline, struct snapshot *snapshot);
void pipeline_post_syscall_stack(struct pipeline *pipeline, struct snapshot *snapshot);

/* Posts a note and, if `warn` is set, also shows it, from the recording thread. */
PRINTF_LIKE(6)
void pipeline_post_note(struct pipeline *pipeline, const char *topic, pid_t tid, uint64_t count,
                        bool warn, const char *format, ...);

/* Shows it, and leaves the recording as it is. */
void pipeline_post_warning(struct pipeline *pipeline, const char *text);

/* The bytes that wait in the queue. A producer that cannot pause drops and counts its records past
 * PIPELINE_BACKLOG_LIMIT. */
size_t pipeline_backlog(const struct pipeline *pipeline);
enum { PIPELINE_BACKLOG_LIMIT = 256 << 20 };

/* How many stacks have ended at the end of their copy, for an engine whose copy size adapts. */
uint64_t pipeline_cut_stacks(const struct pipeline *pipeline);

struct pause_totals {
    uint64_t stops;
    int64_t total, longest;
};

/* Counts one stop of a target's thread for a sample, running or blocked. */
void pipeline_count_pause(struct pipeline *pipeline, int64_t pause);
struct pause_totals pipeline_pauses(struct pipeline *pipeline);
