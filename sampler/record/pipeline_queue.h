/* The receiving end of the pipeline, and the way back to the capture thread. */
#pragma once

#include "base/buffer.h"
#include "sampler/record/pipeline.h"
#include "sampler/target/live/thread.h"
#include "sampler/target/space/listing.h"
#include "sampler/target/stack_plan.h"

enum parcel_kind {
    PARCEL_TEXT, /* records that only need writing */
    PARCEL_WARNING,
    PARCEL_START, /* the start has succeeded, so the output may be touched */
    PARCEL_SEGMENT,
    PARCEL_ROUND,
    PARCEL_PROCESS,
    PARCEL_PROCESS_END,
    PARCEL_THREAD,
    PARCEL_THREAD_END,
    PARCEL_MAPPING,
    PARCEL_LISTING,
    PARCEL_SAMPLE,
    PARCEL_SYSCALL_STACK,
    PARCEL_END,
};

struct parcel {
    enum parcel_kind kind;
    size_t text_start, text_length; /* in the batch's text */
    union {
        struct {
            pid_t pid, forked_from;
            enum machine machine;
            bool related;
            struct proc_process *handle;
        } process;
        struct {
            pid_t pid, tid;
        } thread;
        struct mapping_record *mapping; /* one allocation with all that it points to */
        struct {
            pid_t pid;
            struct listing *mappings;
        } listing;
        struct snapshot *snapshot;
    };
};

struct batch {
    ARRAY(struct parcel) parcels;
    struct buffer text;
    size_t weight;
    bool has_samples;
};

struct pipeline *pipeline_create(void);
void pipeline_destroy(struct pipeline *pipeline);

void pipeline_post_parcel(struct pipeline *pipeline, const struct parcel *parcel);
/* Hands over the samples of blocked threads, which are posted in batches. */
void pipeline_end_round(struct pipeline *pipeline);
/* Frees what the last batch held, then waits for urgent parcels or the monotonic deadline, and
 * returns all that was posted. */
const struct batch *pipeline_receive(struct pipeline *pipeline, int64_t deadline);
void pipeline_count_cut_stack(struct pipeline *pipeline);

struct feedback {
    ARRAY(struct stack_lesson) lessons;
    struct id_array processes_to_watch;
};

void pipeline_send_lesson(struct pipeline *pipeline, const struct stack_lesson *lesson);
void pipeline_send_watch(struct pipeline *pipeline, pid_t pid);
/* What was sent since the last call; valid until the next. */
const struct feedback *pipeline_take_feedback(struct pipeline *pipeline);
