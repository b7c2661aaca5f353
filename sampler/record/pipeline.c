#include "sampler/record/pipeline_queue.h"

#include "base/clock.h"
#include "format/writer.h"

#include <pthread.h>
#include <stdatomic.h>

/* What can wait wakes the receiver only once there is this much. */
enum { URGENT_WEIGHT = 256 << 10 };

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
    ARRAY_FOR_EACH(parcel, &batch->parcels) {
        if (parcel->kind == PARCEL_PROCESS)
            proc_process_destroy(parcel->process.handle);
        else if (parcel->kind == PARCEL_MAPPING)
            free(parcel->mapping);
        else if (parcel->kind == PARCEL_LISTING)
            listing_destroy(parcel->listing.mappings);
        else if (parcel->kind == PARCEL_SAMPLE || parcel->kind == PARCEL_SYSCALL_STACK)
            snapshot_destroy(parcel->snapshot);
    }
    pipeline->backlog -= batch->weight;
    batch->parcels.count = batch->text.length = batch->weight = 0;
    batch->has_samples = false;
}

static void deinit_half(struct pipeline *pipeline, struct batch *batch, struct feedback *feedback)
{
    empty_batch(pipeline, batch);
    ARRAY_DEINIT(&batch->parcels);
    buffer_deinit(&batch->text);
    ARRAY_DEINIT(&feedback->lessons);
    ARRAY_DEINIT(&feedback->processes_to_watch);
}

void pipeline_destroy(struct pipeline *pipeline)
{
    deinit_half(pipeline, &pipeline->posted, &pipeline->sent);
    deinit_half(pipeline, &pipeline->received, &pipeline->taken);
    free(pipeline);
}

static bool can_wait(const struct parcel *parcel)
{
    enum parcel_kind kind = parcel->kind;
    if (kind == PARCEL_SAMPLE) /* until pipeline_end_round */
        return parcel->snapshot->blocked;
    return kind == PARCEL_TEXT || kind == PARCEL_ROUND || kind == PARCEL_THREAD ||
           kind == PARCEL_THREAD_END || kind == PARCEL_MAPPING || kind == PARCEL_LISTING ||
           kind == PARCEL_PROCESS_END;
}

static void unlock_and_wake_if(struct pipeline *pipeline, bool urgent)
{
    bool wake = urgent && !pipeline->urgent;
    pipeline->urgent |= urgent;
    pthread_mutex_unlock(&pipeline->lock);
    if (wake)
        pthread_cond_signal(&pipeline->became_urgent);
}

static size_t copied_bytes(const struct parcel *parcel)
{
    if (parcel->kind != PARCEL_SAMPLE && parcel->kind != PARCEL_SYSCALL_STACK)
        return 0;
    size_t total = sizeof *parcel->snapshot;
    for (size_t i = 0; i < parcel->snapshot->copy_count; i++)
        total += parcel->snapshot->copies[i].size;
    return total;
}

/* The parcel's text is the record's lines, or `text`, or nothing. */
static void post(struct pipeline *pipeline, struct parcel parcel, const struct record *record,
                 const char *text)
{
    pthread_mutex_lock(&pipeline->lock);
    struct batch *batch = &pipeline->posted;
    parcel.text_start = batch->text.length;
    if (record)
        record_write(record, &batch->text);
    else if (text)
        buffer_append_string(&batch->text, text);
    parcel.text_length = batch->text.length - parcel.text_start;

    size_t weight = sizeof parcel + parcel.text_length + copied_bytes(&parcel);
    batch->weight += weight;
    pipeline->backlog += weight;
    size_t count = batch->parcels.count;
    if (parcel.kind == PARCEL_TEXT && count && batch->parcels.items[count - 1].kind == PARCEL_TEXT)
        batch->parcels.items[count - 1].text_length += parcel.text_length;
    else
        ARRAY_PUSH(&batch->parcels, parcel);

    batch->has_samples |= parcel.kind == PARCEL_SAMPLE;
    unlock_and_wake_if(pipeline, !can_wait(&parcel) || batch->weight > URGENT_WEIGHT);
}

void pipeline_end_round(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->lock);
    unlock_and_wake_if(pipeline, pipeline->posted.has_samples);
}

void pipeline_post_parcel(struct pipeline *pipeline, const struct parcel *parcel)
{
    post(pipeline, *parcel, NULL, NULL);
}

void pipeline_post_record(struct pipeline *pipeline, const struct record *record)
{
    struct parcel parcel = {.kind = record->kind == RECORD_ROUND ? PARCEL_ROUND : PARCEL_TEXT};
    if (record->kind == RECORD_THREAD)
        parcel = (struct parcel){PARCEL_THREAD, .thread = {record->thread.pid, record->thread.tid}};
    if (record->kind == RECORD_EXIT)
        parcel = (struct parcel){PARCEL_THREAD_END, .thread = {record->exit.pid, record->exit.tid}};
    post(pipeline, parcel, record, NULL);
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
    post(pipeline, (struct parcel){.kind = PARCEL_WARNING}, NULL, text);
}

static void post_process(struct pipeline *pipeline, const struct process_record *record,
                         struct proc_process *process, pid_t forked_from)
{
    struct parcel parcel = {PARCEL_PROCESS,
                            .process = {record->pid, forked_from, record->machine, record->related,
                                        proc_process_share(process)}};
    post(pipeline, parcel, &(struct record){RECORD_PROCESS, .process = *record}, NULL);
}

void pipeline_post_process(struct pipeline *pipeline, const struct process_record *record,
                           struct proc_process *process)
{
    post_process(pipeline, record, process, 0);
}

void pipeline_post_fork(struct pipeline *pipeline, const struct process_record *record,
                        struct proc_process *process)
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
    pipeline_post_parcel(pipeline, &(struct parcel){PARCEL_MAPPING, .mapping = copy});
}

void pipeline_post_process_end(struct pipeline *pipeline, pid_t pid)
{
    pipeline_post_parcel(pipeline, &(struct parcel){PARCEL_PROCESS_END, .process.pid = pid});
}

void pipeline_post_sample(struct pipeline *pipeline, struct snapshot *snapshot)
{
    pipeline_post_parcel(pipeline, &(struct parcel){PARCEL_SAMPLE, .snapshot = snapshot});
}

void pipeline_post_syscall_stack(struct pipeline *pipeline, struct snapshot *snapshot)
{
    pipeline_post_parcel(pipeline, &(struct parcel){PARCEL_SYSCALL_STACK, .snapshot = snapshot});
}

const struct batch *pipeline_receive(struct pipeline *pipeline, int64_t deadline)
{
    empty_batch(pipeline, &pipeline->received);
    struct timespec until = timespec_from_ns(deadline);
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

void pipeline_send_lesson(struct pipeline *pipeline, const struct stack_lesson *lesson)
{
    pthread_mutex_lock(&pipeline->lock);
    ARRAY_PUSH(&pipeline->sent.lessons, *lesson);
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
    empty.lessons.count = empty.processes_to_watch.count = 0;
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
