#include "sampler/record/pipeline_queue.h"

#include "base/clock.h"
#include "format/writer.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

/* What can wait wakes the receiver only once there is this much. */
enum { URGENT_WEIGHT = 256 << 10 };
enum { HEAP_STEP = 4 << 20 };

struct pipeline {
    pthread_mutex_t lock;
    struct pause_totals pauses;
    pthread_cond_t became_urgent;
    bool urgent;
    struct batch posted, received;
    struct feedback sent, taken;
    _Atomic size_t backlog;
    _Atomic uint64_t cut_stacks;
};

struct pipeline *pipeline_create(void)
{
    /* As snapshots pile up, a thread's heap would otherwise grow by one syscall for each page. */
    mallopt(M_TOP_PAD, HEAP_STEP);
    struct pipeline *pipeline = mem_zalloc(1, sizeof *pipeline);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&pipeline->became_urgent, &attributes);
    pthread_mutex_init(&pipeline->lock, NULL);
    return pipeline;
}

static void empty_batch(struct pipeline *pipeline, struct batch *batch)
{
    ARRAY_FOR_EACH(item, &batch->items) {
        if (item->kind == ITEM_PROCESS)
            target_destroy(item->process.handle);
        else if (item->kind == ITEM_MAPPING)
            free(item->mapping);
        else if (item->kind == ITEM_LISTING)
            listing_destroy(item->listing.mappings);
        else if (item->kind == ITEM_SAMPLE || item->kind == ITEM_SYSCALL_STACK)
            snapshot_destroy(item->snapshot);
    }
    pipeline->backlog -= batch->weight;
    batch->items.count = batch->text.length = batch->weight = 0;
    batch->has_samples = false;
}

static void deinit_half(struct pipeline *pipeline, struct batch *batch, struct feedback *feedback)
{
    empty_batch(pipeline, batch);
    ARRAY_DEINIT(&batch->items);
    buffer_deinit(&batch->text);
    ARRAY_DEINIT(&feedback->heap_plans);
    ARRAY_DEINIT(&feedback->outcomes);
    ARRAY_DEINIT(&feedback->processes_to_watch);
}

void pipeline_destroy(struct pipeline *pipeline)
{
    deinit_half(pipeline, &pipeline->posted, &pipeline->sent);
    deinit_half(pipeline, &pipeline->received, &pipeline->taken);
    free(pipeline);
}

static bool can_wait(const struct queue_item *item)
{
    enum item_kind kind = item->kind;
    if (kind == ITEM_SAMPLE) /* until pipeline_end_round */
        return item->snapshot->blocked;
    return kind == ITEM_TEXT || kind == ITEM_ROUND || kind == ITEM_THREAD ||
           kind == ITEM_THREAD_END || kind == ITEM_MAPPING || kind == ITEM_LISTING ||
           kind == ITEM_PROCESS_END;
}

static void unlock_and_wake_if(struct pipeline *pipeline, bool urgent)
{
    bool wake = urgent && !pipeline->urgent;
    pipeline->urgent |= urgent;
    pthread_mutex_unlock(&pipeline->lock);
    if (wake)
        pthread_cond_signal(&pipeline->became_urgent);
}

static size_t copied_bytes(const struct queue_item *item)
{
    if (item->kind != ITEM_SAMPLE && item->kind != ITEM_SYSCALL_STACK)
        return 0;
    size_t total = sizeof *item->snapshot;
    for (size_t i = 0; i < item->snapshot->copy_count; i++)
        total += item->snapshot->copies[i].size;
    return total;
}

/* The item's text is the record's lines, or `text`, or nothing. */
static void post(struct pipeline *pipeline, struct queue_item item, const struct record *record,
                 const char *text)
{
    pthread_mutex_lock(&pipeline->lock);
    struct batch *batch = &pipeline->posted;
    item.text_start = batch->text.length;
    if (record)
        record_write(record, &batch->text);
    else if (text)
        buffer_append_string(&batch->text, text);
    item.text_length = batch->text.length - item.text_start;

    size_t weight = sizeof item + item.text_length + copied_bytes(&item);
    batch->weight += weight;
    pipeline->backlog += weight;
    size_t count = batch->items.count;
    if (item.kind == ITEM_TEXT && count && batch->items.items[count - 1].kind == ITEM_TEXT)
        batch->items.items[count - 1].text_length += item.text_length;
    else
        ARRAY_PUSH(&batch->items, item);

    batch->has_samples |= item.kind == ITEM_SAMPLE;
    unlock_and_wake_if(pipeline, !can_wait(&item) || batch->weight > URGENT_WEIGHT);
}

void pipeline_end_round(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->lock);
    unlock_and_wake_if(pipeline, pipeline->posted.has_samples);
}

void pipeline_post_item(struct pipeline *pipeline, const struct queue_item *item)
{
    post(pipeline, *item, NULL, NULL);
}

void pipeline_post_record(struct pipeline *pipeline, const struct record *record)
{
    struct queue_item item = {.kind = ITEM_TEXT};
    if (record->kind == RECORD_ROUND)
        item = (struct queue_item){ITEM_ROUND, .round_time = record->round.time};
    if (record->kind == RECORD_THREAD)
        item = (struct queue_item){ITEM_THREAD, .thread = {record->thread.pid, record->thread.tid}};
    if (record->kind == RECORD_EXIT)
        item = (struct queue_item){ITEM_THREAD_END, .thread = {record->exit.pid, record->exit.tid}};
    post(pipeline, item, record, NULL);
}

void pipeline_post_note(struct pipeline *pipeline, const char *topic, pid_t tid, uint64_t count,
                        bool warn, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP_FREE char *text = mem_vformat(format, arguments);
    va_end(arguments);
    pipeline_post_record(
        pipeline, &(struct record){RECORD_NOTE, .note = {clock_unix(), topic, tid, count, text}});
    if (warn)
        pipeline_post_warning(pipeline, text);
}

void pipeline_post_warning(struct pipeline *pipeline, const char *text)
{
    post(pipeline, (struct queue_item){.kind = ITEM_WARNING}, NULL, text);
}

static void post_process(struct pipeline *pipeline, const struct process_record *record,
                         struct target *process, pid_t forked_from)
{
    struct queue_item item = {ITEM_PROCESS, .process = {record->pid, forked_from, record->machine,
                                                        record->related, target_share(process)}};
    post(pipeline, item, &(struct record){RECORD_PROCESS, .process = *record}, NULL);
}

void pipeline_post_process(struct pipeline *pipeline, const struct process_record *record,
                           struct target *process)
{
    post_process(pipeline, record, process, 0);
}

void pipeline_post_fork(struct pipeline *pipeline, const struct process_record *record,
                        struct target *process)
{
    post_process(pipeline, record, process, record->parent);
}

void pipeline_post_mapping(struct pipeline *pipeline, const struct mapping_record *record)
{
    size_t path_size = strlen(record->mapping.path) + 1, id_size = record->build_id.size;
    struct mapping_record *copy = mem_alloc(sizeof *copy + path_size + id_size);
    char *tail = (char *)(copy + 1);
    *copy = *record;
    copy->mapping.path = memcpy(tail, record->mapping.path, path_size);
    if (id_size)
        copy->build_id.data = memcpy(tail + path_size, record->build_id.data, id_size);
    pipeline_post_item(pipeline, &(struct queue_item){ITEM_MAPPING, .mapping = copy});
}

void pipeline_post_process_end(struct pipeline *pipeline, pid_t pid)
{
    pipeline_post_item(pipeline, &(struct queue_item){ITEM_PROCESS_END, .process.pid = pid});
}

void pipeline_post_sample(struct pipeline *pipeline, struct snapshot *snapshot)
{
    pipeline_post_item(pipeline, &(struct queue_item){ITEM_SAMPLE, .snapshot = snapshot});
}

void pipeline_post_syscall_stack(struct pipeline *pipeline, struct snapshot *snapshot)
{
    pipeline_post_item(pipeline, &(struct queue_item){ITEM_SYSCALL_STACK, .snapshot = snapshot});
}

const struct batch *pipeline_receive(struct pipeline *pipeline, int64_t deadline)
{
    empty_batch(pipeline, &pipeline->received);
    struct timespec until = clock_deadline(deadline);
    pthread_mutex_lock(&pipeline->lock);
    while (!pipeline->urgent &&
           pthread_cond_timedwait(&pipeline->became_urgent, &pipeline->lock, &until) == 0) {
    }
    struct batch empty = pipeline->received;
    pipeline->received = pipeline->posted;
    pipeline->posted = empty;
    pipeline->urgent = false;
    pthread_mutex_unlock(&pipeline->lock);
    return &pipeline->received;
}

size_t pipeline_backlog(const struct pipeline *pipeline)
{
    return pipeline->backlog;
}

void pipeline_count_cut_stack(struct pipeline *pipeline)
{
    pipeline->cut_stacks++;
}

uint64_t pipeline_cut_stacks(const struct pipeline *pipeline)
{
    return pipeline->cut_stacks;
}

void pipeline_send_outcome(struct pipeline *pipeline, const struct unwind_outcome *outcome)
{
    pthread_mutex_lock(&pipeline->lock);
    ARRAY_PUSH(&pipeline->sent.outcomes, *outcome);
    pthread_mutex_unlock(&pipeline->lock);
}

void pipeline_send_heap_plans(struct pipeline *pipeline, const struct heap_plans *plans)
{
    pthread_mutex_lock(&pipeline->lock);
    ARRAY_PUSH(&pipeline->sent.heap_plans, *plans);
    pthread_mutex_unlock(&pipeline->lock);
}

void pipeline_send_watch(struct pipeline *pipeline, pid_t pid)
{
    pthread_mutex_lock(&pipeline->lock);
    ARRAY_PUSH(&pipeline->sent.processes_to_watch, pid);
    pthread_mutex_unlock(&pipeline->lock);
}

const struct feedback *pipeline_take_feedback(struct pipeline *pipeline)
{
    struct feedback empty = pipeline->taken;
    empty.heap_plans.count = empty.outcomes.count = empty.processes_to_watch.count = 0;
    pthread_mutex_lock(&pipeline->lock);
    pipeline->taken = pipeline->sent;
    pipeline->sent = empty;
    pthread_mutex_unlock(&pipeline->lock);
    return &pipeline->taken;
}

void pipeline_count_pause(struct pipeline *pipeline, int64_t pause)
{
    pthread_mutex_lock(&pipeline->lock);
    pipeline->pauses.stops++;
    pipeline->pauses.total += pause;
    if (pause > pipeline->pauses.longest)
        pipeline->pauses.longest = pause;
    pthread_mutex_unlock(&pipeline->lock);
}

struct pause_totals pipeline_pauses(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->lock);
    struct pause_totals pauses = pipeline->pauses;
    pthread_mutex_unlock(&pipeline->lock);
    return pauses;
}
