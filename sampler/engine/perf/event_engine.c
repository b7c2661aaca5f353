/* Samples on an event, in some processes or machine-wide. */
#include "base/clock.h"
#include "base/intern.h"
#include "format/reader.h"
#include "sampler/engine/perf/engines.h"
#include "sampler/engine/perf/events.h"
#include "sampler/engine/perf/sample.h"
#include "sampler/engine/perf/tasks.h"

#include <inttypes.h>

/* Short, so that most processes can still be opened when their records are read. */
#define DRAIN_INTERVAL (10 * NS_PER_MS)
/* For which a ring should have room. */
#define LONGEST_STALL (100 * NS_PER_MS)
#define NOTE_INTERVAL (5 * NS_PER_SECOND)

enum {
    SAMPLE_RING = 8 << 20,
    TASK_RING = 512 << 10,
    FIRST_COPY_SIZE = 16 << 10,
    CUT_TOLERANCE = 500, /* the copy grows once more than one stack in so many is cut */
    ATTACH_PASSES = 4,
};

struct tally {
    uint64_t lost_samples, lost_task_records, throttles, foreign_samples;
};

struct event_engine {
    struct engine engine;
    struct engine_host host;
    const struct perf_event_kind *kind;
    struct perf_event_attr sampling, following;
    /* Apart, so that a flood of samples cannot cost us a mapping. */
    struct perf_ring_set *samples, *task_records;
    struct task_table tasks;

    uint64_t sample_count, filled_copies;
    uint64_t closed_total, ticks_explained; /* for counting the ticks that fell in the kernel */
    struct tally unreported;
    int64_t next_notes;
};

static void post_sample(struct event_engine *engine, const struct perf_event_header *record)
{
    struct perf_sample sample;
    engine->ticks_explained++;
    if (!perf_sample_parse(record, engine->sampling.sample_type, &sample))
        return;
    /* The idle task has the id 0, as do tasks outside our pid namespace. */
    if (sample.pid <= 0 || sample.tid <= 0) {
        engine->unreported.foreign_samples += sample.pid == 0 && sample.abi;
        return;
    }
    if (pipeline_backlog(engine->host.pipeline) > PIPELINE_BACKLOG_LIMIT) {
        engine->unreported.lost_samples++;
        return;
    }
    if (!task_table_announce(&engine->tasks, &sample))
        return;
    engine->filled_copies += sample.stack_fills_copy;
    for (uint64_t left = sample.period; left;) {
        struct snapshot *snapshot = perf_sample_snapshot(&sample);
        snapshot->count = left < SAMPLE_COUNT_LIMIT ? (uint32_t)left : SAMPLE_COUNT_LIMIT;
        left -= snapshot->count;
        pipeline_post_sample(engine->host.pipeline, snapshot);
        engine->sample_count++;
    }
}

static uint64_t lost_count(const struct perf_event_header *record)
{
    return record->type == PERF_RECORD_LOST ? ((const uint64_t *)record)[2] : 0;
}

static void drain_samples(struct event_engine *engine, int64_t until)
{
    int64_t time;
    for (const struct perf_event_header *record;
         (record = perf_ring_set_peek(engine->samples, until, &time));) {
        if (record->type == PERF_RECORD_SAMPLE)
            post_sample(engine, record);
        engine->unreported.lost_samples += lost_count(record);
        engine->ticks_explained += lost_count(record);
        engine->unreported.throttles += record->type == PERF_RECORD_THROTTLE;
        perf_ring_set_pop(engine->samples);
    }
}

static void drain(struct event_engine *engine)
{
    CLEANUP(buffer_deinit) struct buffer copy = {0};
    int64_t until = clock_monotonic(), time;
    for (const struct perf_event_header *record;
         (record = perf_ring_set_peek(engine->task_records, until, &time));) {
        /* The table looks ahead in the rings, so the record stays there while the samples before
         * it are posted, and is gone when it is applied. */
        copy.length = 0;
        buffer_append(&copy, record, record->size);
        drain_samples(engine, time);
        perf_ring_set_pop(engine->task_records);
        engine->unreported.lost_task_records += lost_count((const void *)copy.data);
        task_table_apply(&engine->tasks, (const void *)copy.data, time);
    }
    drain_samples(engine, until);
    task_table_sweep(&engine->tasks, until);
}

static uint64_t count_kernel_hits(struct event_engine *engine)
{
    if (!engine->sampling.exclude_kernel || !engine->kind->counts_time)
        return 0;
    uint64_t total = engine->closed_total + perf_ring_set_total(engine->samples);
    uint64_t ticks = total / engine->sampling.sample_period;
    drain(engine);
    uint64_t hits = ticks > engine->ticks_explained ? ticks - engine->ticks_explained : 0;
    engine->ticks_explained += hits;
    return hits;
}

static void post_notes(struct event_engine *engine)
{
    const struct engine_host *host = &engine->host;
    perf_engine_note(
        host, "kernel-hits", count_kernel_hits(engine),
        "ticks that left no sample: they fell in the kernel, or in threads that ran for "
        "less than a tick; to see the kernel, run as root or set "
        "kernel.perf_event_paranoid to 1");
    perf_engine_note(host, "lost-samples", engine->unreported.lost_samples,
                     "samples came faster than they could be read and were lost; lower -F or "
                     "raise -c");
    perf_engine_note(host, "lost-events", engine->unreported.lost_task_records,
                     "records of forks and mappings were lost, so some short-lived processes may "
                     "be missing or unnamed");
    perf_engine_note(host, "throttled", engine->unreported.throttles,
                     "the kernel paused sampling to keep within "
                     "kernel.perf_event_max_sample_rate; lower -F or raise -c");
    perf_engine_note(host, "other-namespace", engine->unreported.foreign_samples,
                     "samples of processes outside psample's pid namespace were left out");
    engine->unreported = (struct tally){0};
}

static bool add_event(struct perf_ring_set *set, struct perf_event_attr *attributes, pid_t tid)
{
    if (perf_ring_set_add(set, attributes, tid) || errno == ESRCH)
        return true;
    if (errno != EINVAL || !attributes->inherit_thread)
        return false;
    attributes->inherit_thread = 0; /* before Linux 5.13 */
    return perf_ring_set_add(set, attributes, tid) || errno == ESRCH;
}

static struct error *attach_to(struct event_engine *engine, pid_t tid, bool also_follow)
{
    if ((also_follow && !add_event(engine->task_records, &engine->following, tid)) ||
        !add_event(engine->samples, &engine->sampling, tid))
        return perf_explain_failure(errno, engine->kind->name, tid);
    return NULL;
}

/* A thread born meanwhile has inherited the events only if its creator had them by then. */
static struct error *attach(struct event_engine *engine, bool also_follow)
{
    if (engine->host.settings->targets.machine_wide)
        return attach_to(engine, -1, also_follow);
    CLEANUP(interner_deinit) struct interner seen = {0};
    bool found_more = true;
    for (int pass = 0; found_more && pass < ATTACH_PASSES; pass++) {
        CLEANUP_ARRAY struct id_array tids = {0};
        task_table_list_threads(&engine->tasks, &tids);
        found_more = false;
        ARRAY_FOR_EACH(tid, &tids) {
            bool is_new;
            intern(&seen, tid, sizeof *tid, &is_new);
            if (!is_new || (pass && task_table_saw_birth(&engine->tasks, *tid)))
                continue;
            found_more = true;
            TRY(attach_to(engine, *tid, also_follow));
        }
    }
    return NULL;
}

/* An event's copy size is fixed, so the events are opened anew. */
static struct error *adapt_copy_size(struct event_engine *engine)
{
    uint64_t cuts = pipeline_cut_stacks(engine->host.pipeline);
    /* A copy also ends at a page that is not in memory, and a larger one would too. */
    cuts = cuts < engine->filled_copies ? cuts : engine->filled_copies;
    if (engine->sampling.sample_stack_user == PERF_COPY_LIMIT ||
        cuts * CUT_TOLERANCE <= engine->sample_count)
        return NULL;
    engine->sampling.sample_stack_user = PERF_COPY_LIMIT;
    engine->sampling.disabled = engine->sampling.enable_on_exec = 0;
    engine->closed_total = perf_ring_set_total(engine->samples);
    perf_ring_set_close_events(engine->samples);
    return attach(engine, false);
}

static struct error *serve(struct engine *base, int64_t deadline)
{
    struct event_engine *engine = (struct event_engine *)base;
    for (;;) {
        drain(engine);
        TRY(adapt_copy_size(engine));
        int64_t now = clock_monotonic(), next_drain = now + DRAIN_INTERVAL;
        if (now >= engine->next_notes) {
            post_notes(engine);
            engine->next_notes = now + NOTE_INTERVAL;
        }
        if (now >= deadline || !perf_engine_sleep(&engine->host, perf_ring_set_fd(engine->samples),
                                                  next_drain < deadline ? next_drain : deadline))
            return NULL;
    }
}

static void event_engine_destroy(struct event_engine *engine)
{
    task_table_deinit(&engine->tasks);
    if (engine->samples)
        perf_ring_set_destroy(engine->samples);
    if (engine->task_records)
        perf_ring_set_destroy(engine->task_records);
    free(engine);
}
DEFINE_DESTROY(event_engine)

static void finish(struct engine *base)
{
    struct event_engine *engine = (struct event_engine *)base;
    drain(engine);
    post_notes(engine);
    event_engine_destroy(engine);
}

static struct error *choose_rate(const struct sampling_settings *settings,
                                 const struct perf_event_kind *kind,
                                 struct perf_event_attr *attributes)
{
    const int64_t shortest_clock_period = 10 * NS_PER_US;
    int64_t interval =
        kind->counts_time && settings->period ? (int64_t)settings->period : settings->interval;
    int64_t rate = (NS_PER_SECOND + interval / 2) / interval;
    int64_t limit = perf_setting("max_sample_rate", INT64_MAX);
    if (kind->counts_time && interval < shortest_clock_period)
        return error_usage("the period of %s is in nanoseconds, and at least %" PRId64, kind->name,
                           shortest_clock_period);
    if ((kind->counts_time || !settings->period) && rate > limit)
        return error_create("%" PRId64
                            " samples a second is above kernel.perf_event_max_sample_rate"
                            ", which is %" PRId64,
                            rate, limit);
    if (kind->counts_time || settings->period) {
        attributes->sample_period = kind->counts_time ? (uint64_t)interval : settings->period;
    } else {
        attributes->freq = 1;
        attributes->sample_freq = rate ? (uint64_t)rate : 1;
        attributes->sample_type |= PERF_SAMPLE_PERIOD;
    }
    return NULL;
}

static void choose_scope(const struct engine_host *host, struct perf_event_attr *attributes)
{
    const struct target_settings *targets = &host->settings->targets;
    if (targets->machine_wide)
        return;
    attributes->inherit = 1;
    attributes->inherit_thread = !targets->follow_children && !host->launched;
    attributes->disabled = attributes->enable_on_exec = host->launched;
}

static struct error *describe_events(struct event_engine *engine, bool with_kernel)
{
    const struct sampling_settings *settings = &engine->host.settings->sampling;
    TRY(perf_event_find(settings->event, &engine->kind));
    if (engine->kind->only_in_kernel && !with_kernel)
        return error_create("%s happen in the kernel, and kernel.perf_event_paranoid is %" PRId64
                            ": run as root or with CAP_PERFMON, or lower it (sysctl "
                            "kernel.perf_event_paranoid=1)",
                            engine->kind->name, perf_setting("paranoid", 2));
    engine->following = task_record_attributes();
    engine->sampling = perf_attributes(engine->kind->type, engine->kind->config);
    engine->sampling.exclude_idle = engine->kind->counts_time;
    perf_sample_request(&engine->sampling, with_kernel, FIRST_COPY_SIZE);
    choose_scope(&engine->host, &engine->following);
    choose_scope(&engine->host, &engine->sampling);
    return choose_rate(settings, engine->kind, &engine->sampling);
}

/* The kernel copies only as much as there is, but a record takes its full room in the ring. */
static bool has_room_for_largest_copies(const struct event_engine *engine)
{
    const struct perf_event_attr *sampling = &engine->sampling;
    uint64_t records = perf_ring_set_size(engine->samples) / PERF_COPY_LIMIT;
    return engine->kind->counts_time && records * sampling->sample_period >= LONGEST_STALL;
}

static void add_with_descendants(struct task_table *tasks, pid_t root)
{
    CLEANUP_ARRAY struct id_array pids = {0};
    ARRAY_PUSH(&pids, root);
    for (size_t i = 0; i < pids.count; i++) {
        task_table_add(tasks, pids.items[i], false);
        DESTROY(target) struct target *process = NULL;
        CLEANUP_ARRAY struct id_array tids = {0};
        error_destroy(live_target_open(pids.items[i], &process));
        if (process)
            target_list_threads(process, &tids);
        ARRAY_FOR_EACH(tid, &tids)
            proc_list_children(process, *tid, &pids);
    }
}

struct error *perf_event_engine_create(const struct engine_host *host, bool with_kernel,
                                       struct engine **created)
{
    static const struct engine_ops ops = {
        .serve = serve, .destroy = finish, .replaces_rounds = true};
    DESTROY(event_engine) struct event_engine *engine = mem_alloc(sizeof *engine);
    *engine = (struct event_engine){.engine.ops = &ops, .host = *host};
    TRY(describe_events(engine, with_kernel));
    TRY(perf_ring_set_create(TASK_RECORD_SAMPLE_TYPE, TASK_RING, &engine->task_records));
    TRY(perf_ring_set_create(engine->sampling.sample_type, SAMPLE_RING, &engine->samples));
    if (has_room_for_largest_copies(engine))
        engine->sampling.sample_stack_user = PERF_COPY_LIMIT;
    engine->tasks = (struct task_table){.host = &engine->host, .records = engine->task_records};
    const struct target_settings *targets = &host->settings->targets;
    for (size_t i = 0; i < host->pid_count && !targets->machine_wide; i++) {
        if (targets->follow_children && !host->launched)
            add_with_descendants(&engine->tasks, host->pids[i]);
        else
            task_table_add(&engine->tasks, host->pids[i], host->launched);
    }
    TRY(attach(engine, true));
    *created = &TAKE(engine)->engine;
    return NULL;
}
