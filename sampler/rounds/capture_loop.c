#include "sampler/rounds/capture_loop.h"

#include "base/clock.h"
#include "format/reader.h"
#include "sampler/common/priority.h"
#include "sampler/engine/trace/trace.h"
#include "sampler/record/output/output.h"
#include "sampler/record/pipeline_queue.h"
#include "sampler/rounds/round.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>

#define LONGEST_SLEEP (250 * NS_PER_MS)
/* With this much waiting to be written, rounds are left out. */
enum { ROUND_BACKLOG_LIMIT = 64 << 20 };

static struct error *create_engine(const struct engine_host *host, struct engine **engine)
{
    const struct settings *settings = host->settings;
    bool perf = settings->sampling.engine == ENGINE_PERF || settings->sampling.event;
    if (trace_is_wanted(&settings->trace))
        return trace_engine_create_beside(
            host, perf || settings->sampling.prefers_perf ? perf_engine_create : NULL, engine);
    return perf ? perf_engine_create(host, engine) : stop_engine_create(host, engine);
}

static struct error *serve_until(struct capture_loop *loop, int64_t deadline)
{
    struct engine *engine = loop->targets.engine;
    int64_t latest = clock_monotonic() + LONGEST_SLEEP;
    loop->control->heartbeat = 0;
    struct error *error = engine->ops->serve(engine, MIN(deadline, latest));
    if (clock_monotonic() < MIN(deadline, latest))
        control_drain(loop->host.wake_fd);
    return error;
}

static void signal_readiness(int fd)
{
    if (fd < 0)
        return;
    while (write(fd, "\n", 1) < 0 && errno == EINTR) {
    }
    close(fd);
}

static void add_first_targets(struct capture_loop *loop)
{
    struct targets *targets = &loop->targets;
    for (size_t i = 0; i < loop->host.pid_count; i++) {
        struct target_process *process = targets_process(targets, loop->host.pids[i]);
        if (!process && loop->handles[i])
            process = targets_add_process(targets, TAKE(loop->handles[i]), false);
        else if (!process && !targets->launched_reaped)
            process = targets_open_process(targets, loop->host.pids[i], false);
        if (process)
            process->root = true;
    }
}

/* The pid at hand is often a server's master, which is idle whatever ails its workers. */
static void note_children_left_out(struct targets *targets)
{
    if (targets->settings->targets.follow_children || targets->engine->ops->stays_attached)
        return;
    CLEANUP_ARRAY struct id_array children = {0};
    for (struct target_process *process = targets->processes; process; process = process->hh.next)
        proc_list_children(process->handle, process->pid, &children);
    uint64_t count = 0;
    ARRAY_FOR_EACH(child, &children) {
        struct thread_stat stat;
        count += *child != getppid() && !targets_process(targets, *child) &&
                 proc_read_stat_of(*child, &stat) && !thread_state_is_dead(stat.state);
    }
    if (count)
        pipeline_post_note(targets->pipeline, NOTE_CHILDREN_LEFT_OUT, 0, count, false,
                           "%" PRIu64 " child %s not sampled; add -f to include children", count,
                           count == 1 ? "process was" : "processes were");
}

static struct error *start(struct capture_loop *loop)
{
    struct control *control = loop->control;
    const struct settings *settings = loop->host.settings;
    control->engine_ready = true;
    control_wake_main(control);
    while (!control->started && !control->ending)
        TRY(serve_until(loop, INT64_MAX));
    if (!control->started)
        return NULL;

    pipeline_post_item(loop->host.pipeline, &(struct queue_item){.kind = ITEM_START});
    const struct engine_ops *ops = loop->targets.engine->ops;
    if (!ops->replaces_rounds && !ops->has_targets)
        add_first_targets(loop);
    note_children_left_out(&loop->targets);
    loop->start = clock_monotonic();
    int64_t segment_length = output_segment_length(settings);
    loop->next_segment = segment_length ? loop->start + segment_length : INT64_MAX;
    schedule_init(&loop->schedule, settings->sampling.interval, loop->start, (uint64_t)loop->start);
    signal_readiness(settings->ready_fd);
    return NULL;
}

static void post_segment_end(struct capture_loop *loop, enum item_kind kind)
{
    shortfalls_end_segment(&loop->shortfalls, &loop->targets);
    pipeline_post_item(loop->host.pipeline, &(struct queue_item){.kind = kind});
}

/* A gap for which we were ready but got no CPU is part of what is being measured, so the round
 * after it stands for it. */
static uint32_t claim_intervals(struct capture_loop *loop, int64_t now)
{
    struct rate_shortfalls *shortfalls = &loop->shortfalls;
    struct run_mark own = own_thread_mark(&loop->targets.self);
    int64_t waited = (int64_t)(own.wait_time - loop->own_mark.wait_time);
    shortfalls->own_wait += waited;
    shortfalls->own_run += (int64_t)(own.run_time - loop->own_mark.run_time);
    loop->own_mark = own;

    uint64_t missed = 0;
    uint32_t count = schedule_claim(&loop->schedule, now, &missed);
    if (2 * waited > (int64_t)missed * loop->schedule.interval &&
        missed < SAMPLE_COUNT_LIMIT - count)
        return count + (uint32_t)missed;
    shortfalls->lost += missed;
    return count;
}

static int64_t own_cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return ns_from_timespec(time);
}

static void count_round(struct capture_loop *loop, uint32_t count)
{
    struct control *control = loop->control;
    loop->shortfalls.intervals += count;
    loop->shortfalls.lowered += count - 1;
    control->rounds++;
    control->threads = loop->targets.live_threads;
    control->samples += count * loop->targets.live_threads;
}

static struct error *take_round(struct capture_loop *loop, int64_t now)
{
    struct targets *targets = &loop->targets;
    struct control *control = loop->control;
    uint64_t wanted = loop->host.settings->sampling.rounds;
    uint32_t count = claim_intervals(loop, now);
    if (wanted && count > wanted - targets->total)
        count = (uint32_t)(wanted - targets->total);
    if (pipeline_backlog(loop->host.pipeline) > ROUND_BACKLOG_LIMIT) {
        loop->shortfalls.lost += count;
        schedule_plan(&loop->schedule, loop->schedule.typical_cost);
        return NULL;
    }

    control->heartbeat = now;
    int64_t cpu_before = own_cpu_time();
    struct error *error = round_take(targets, count);
    schedule_plan(&loop->schedule, own_cpu_time() - cpu_before);
    count_round(loop, count);
    shortfalls_warn(&loop->shortfalls, targets, control->rounds, now);
    return error;
}

static int64_t end_time(const struct capture_loop *loop)
{
    const struct settings *settings = loop->host.settings;
    const struct sampling_settings *sampling = &settings->sampling;
    /* The recording thread decides when --dump has seen enough. */
    if (sampling->duration && (!settings->hang.dump || settings->hang.until_hang))
        return loop->start + sampling->duration;
    if (sampling->rounds && loop->targets.engine->ops->replaces_rounds)
        return loop->start + (int64_t)sampling->rounds * sampling->interval;
    return INT64_MAX;
}

static bool targets_remain(const struct targets *targets, bool roots_exited)
{
    if (targets->engine->ops->replaces_rounds)
        return !roots_exited;
    if (targets->engine->ops->has_targets)
        return targets->engine->ops->has_targets(targets->engine);
    /* A tracer sees children to their end, as strace -f does. */
    for (const struct target_process *process = targets->processes; process;
         process = process->hh.next) {
        if ((process->root && !roots_exited) || targets_engine_follows(targets, process))
            return true;
    }
    return false;
}

static bool is_over(const struct capture_loop *loop, int64_t now)
{
    uint64_t wanted = loop->host.settings->sampling.rounds;
    return loop->control->ending || now >= end_time(loop) ||
           (wanted && loop->targets.total >= wanted) ||
           !targets_remain(&loop->targets, loop->control->roots_exited);
}

/* Then the recording would end without saying how slow its last round was. */
static bool is_far_behind(const struct capture_loop *loop)
{
    int64_t now = clock_monotonic();
    return !loop->targets.engine->ops->replaces_rounds && now >= end_time(loop) &&
           !loop->control->ending &&
           now - loop->schedule.due > MAX(LONGEST_SLEEP, loop->schedule.interval);
}

/* Waking is all that an empty round costs, so those are slept through and written afterwards. */
static struct error *await_round(struct capture_loop *loop, int64_t now)
{
    const struct settings *settings = loop->host.settings;
    struct schedule *schedule = &loop->schedule;
    bool may_sleep_on = !settings->hang.dump && !settings->sampling.rounds &&
                        !loop->targets.engine->ops->stays_attached;
    int64_t empty_until = may_sleep_on ? round_empty_until(&loop->targets, now) : 0;
    int64_t awake_at = clock_monotonic(); /* a slow round ends after the next was due */
    TRY(serve_until(loop, MIN(MAX(schedule->due, empty_until), end_time(loop))));
    empty_until = MIN(MIN(empty_until, end_time(loop)), clock_monotonic());
    while (schedule->due < empty_until) {
        uint32_t count = schedule_claim(schedule, schedule->due, &loop->shortfalls.lost);
        round_take_empty(&loop->targets, count, MAX(schedule->due, awake_at));
        schedule_plan(schedule, 0);
        count_round(loop, count);
    }
    return NULL;
}

static struct error *run(struct capture_loop *loop)
{
    struct engine *engine = loop->targets.engine;
    if (!loop->start)
        TRY(start(loop));
    for (int64_t now; !is_over(loop, now = clock_monotonic());) {
        if (engine->spent || (loop->control->paused && !engine->ops->stays_attached &&
                              !engine->ops->replaces_rounds)) {
            loop->wants_new_thread = true;
            break;
        }
        round_apply_feedback(&loop->targets);
        bool round_is_due = !engine->ops->replaces_rounds && now >= loop->schedule.due;
        if (now >= loop->next_segment && (round_is_due || engine->ops->replaces_rounds)) {
            post_segment_end(loop, ITEM_SEGMENT);
            round_forget_holds(&loop->targets);
            loop->next_segment = now + output_segment_length(loop->host.settings);
        }
        if (round_is_due)
            TRY(take_round(loop, now));
        if (is_over(loop, now))
            break;
        TRY(engine->ops->replaces_rounds
                ? serve_until(loop, MIN(loop->next_segment, end_time(loop)))
                : await_round(loop, now));
    }
    if (!loop->wants_new_thread && is_far_behind(loop))
        TRY(take_round(loop, clock_monotonic()));
    loop->control->heartbeat = 0;
    return loop->wants_new_thread ? NULL : round_await_answers(&loop->targets);
}

/* So that the recording shows their threads' exits. */
static void remove_exited_roots(struct targets *targets)
{
    for (struct target_process *process = targets->processes, *next; process; process = next) {
        next = process->hh.next;
        if (process->root && !targets_engine_follows(targets, process))
            targets_remove_process(targets, process);
    }
}

void *capture_loop_run(void *argument)
{
    struct capture_loop *loop = argument;
    struct targets *targets = &loop->targets;
    pthread_setname_np(pthread_self(), "psample-capture");
    priority_prefer_latency();
    loop->control->capture_tid = gettid();
    loop->wants_new_thread = false;
    own_thread_init(&targets->self);
    loop->own_mark = own_thread_mark(&targets->self);

    loop->error = create_engine(&loop->host, &targets->engine);
    if (!loop->error) {
        loop->error = run(loop);
        if (loop->control->roots_exited)
            remove_exited_roots(targets);
        loop->end = clock_monotonic();
        loop->control->heartbeat = 0;
        targets->engine->ops->destroy(targets->engine);
        targets->engine = NULL;
    }
    if (targets->displacer)
        displacer_destroy(TAKE(targets->displacer));
    own_thread_deinit(&targets->self);
    loop->control->capture_tid = 0;
    loop->control->capture_ended = true;
    control_wake_main(loop->control);
    return NULL;
}

void capture_loop_finish(struct capture_loop *loop)
{
    post_segment_end(loop, ITEM_END);
}
