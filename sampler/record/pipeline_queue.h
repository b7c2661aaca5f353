/* The receiving end of the pipeline, and the way back to the capture thread. */
#pragma once

#include "base/buffer.h"
#include "sampler/record/pipeline.h"
#include "sampler/target/live/thread.h"
#include "sampler/target/space/listing.h"
#include "sampler/target/stack_plan.h"

enum item_kind {
    ITEM_TEXT, /* records that only need writing */
    ITEM_WARNING,
    ITEM_START, /* the start has succeeded, so the output may be touched */
    ITEM_SEGMENT,
    ITEM_ROUND,
    ITEM_PROCESS,
    ITEM_PROCESS_END,
    ITEM_THREAD,
    ITEM_THREAD_END,
    ITEM_MAPPING,
    ITEM_LISTING,
    ITEM_SAMPLE,
    ITEM_SYSCALL_STACK,
    ITEM_END,
};

struct queue_item {
    enum item_kind kind;
    size_t text_start, text_length; /* in the batch's text */
    union {
        struct {
            pid_t pid, forked_from;
            enum machine machine;
            bool related;
            struct target *handle;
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
        int64_t round_time;
    };
};

struct batch {
    ARRAY(struct queue_item) items;
    struct buffer text;
    size_t weight;
    bool has_samples;
};

struct pipeline *pipeline_create(void);
void pipeline_destroy(struct pipeline *pipeline);

void pipeline_post_item(struct pipeline *pipeline, const struct queue_item *item);
/* Hands over the samples of blocked threads, which are posted in batches. */
void pipeline_end_round(struct pipeline *pipeline);
/* Frees what the last batch held, then waits for urgent items or the monotonic deadline, and
 * returns all that was posted. */
const struct batch *pipeline_receive(struct pipeline *pipeline, int64_t deadline);
void pipeline_count_cut_stack(struct pipeline *pipeline);

struct heap_plans {
    pid_t tid;
    struct heap_plan own, for_new_threads;
};

struct feedback {
    ARRAY(struct heap_plans) heap_plans;
    ARRAY(struct unwind_outcome) outcomes;
    struct id_array processes_to_watch;
};

void pipeline_send_outcome(struct pipeline *pipeline, const struct unwind_outcome *outcome);
void pipeline_send_heap_plans(struct pipeline *pipeline, const struct heap_plans *plans);
void pipeline_send_watch(struct pipeline *pipeline, pid_t pid);
/* What was sent since the last call; valid until the next. */
const struct feedback *pipeline_take_feedback(struct pipeline *pipeline);
