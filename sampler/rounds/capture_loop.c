#include "sampler/rounds/capture_loop.h"

#include "base/clock.h"
#include "sampler/output/output.h"
#include "sampler/pipeline_queue.h"
#include "sampler/priority.h"
#include "sampler/rounds/round.h"
#include "sampler/trace/trace.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>

#define LONGEST_SLEEP (250 * NS_PER_MS)
#define NOTABLE_CPU_WAIT (100 * NS_PER_MS)
/* A note is made past one part in this many. */
enum { NOTABLE_CPU_WAIT_SHARE = 5, NOTABLE_LOWERED_SHARE = 10 };
/* With this much waiting to be written, rounds are left out. */
enum { ROUND_BACKLOG_LIMIT = 64 << 20 };
/* The user is told once more than one interval in this many has had no round of its own. */
enum { LOWERED_SHARE = 4, LOWERED_FEWEST = 50, OPENING_ROUNDS = 2 };

static struct error *create_engine(const struct engine_host *host, struct engine **engine)
{
    const struct settings *settings = host->settings;
    bool perf = settings->sampling.engine == ENGINE_PERF || settings->sampling.event;
    if (trace_is_wanted(&settings->trace))
        return trace_engine_create_beside(host, perf ? perf_engine_create : NULL, engine);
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

    pipeline_post_parcel(loop->host.pipeline, &(struct parcel){.kind = PARCEL_START});
    if (!loop->targets.engine->ops->replaces_rounds)
        add_first_targets(loop);
    note_children_left_out(&loop->targets);
    loop->start = clock_monotonic();
    int64_t segment_length = output_segment_length(settings);
    loop->next_segment = segment_length ? loop->start + segment_length : INT64_MAX;
    schedule_init(&loop->schedule, settings->sampling.interval, loop->start, (uint64_t)loop->start);
    signal_readiness(settings->ready_fd);
    return NULL;
}

/* Samples cannot tell a thread on a CPU from one that waits for a CPU, but the scheduler can. */
static void note_cpu_waits(struct targets *targets)
{
    uint64_t waited = targets->cpu_wait_time, runnable = waited + targets->run_time;
    if (waited > NOTABLE_CPU_WAIT && waited * NOTABLE_CPU_WAIT_SHARE > runnable)
        pipeline_post_note(targets->pipeline, "cpu-wait", 0, 1, false,
                           "threads spent %.0f%% of their running time waiting for a CPU: the "
                           "machine is overloaded, or a CPU quota holds them back",
                           100.0 * (double)waited / (double)runnable);
    targets->cpu_wait_time = targets->run_time = 0;
}

static void post_segment_end(struct capture_loop *loop, enum parcel_kind kind)
{
    struct pipeline *pipeline = loop->host.pipeline;
    note_cpu_waits(&loop->targets);
    if (loop->lowered * NOTABLE_LOWERED_SHARE > loop->targets.total - loop->total_before_segment)
        pipeline_post_note(pipeline, "rate-lowered", 0, loop->lowered, false,
                           "the rate could not always be kept; such rounds count for the time that "
                           "they stand for, so shares stay true");
    if (loop->lost)
        pipeline_post_note(pipeline, "lost-rounds", 0, loop->lost, false,
                           "rounds were left out while psample was suspended or could not write");
    loop->lowered = loop->lost = 0;
    loop->total_before_segment = loop->targets.total;
    const struct pause_totals *pauses = &loop->targets.pauses;
    pipeline_post_parcel(pipeline, &(struct parcel){kind, .pauses = {pauses->stops, pauses->total,
                                                                     pauses->longest}});
}

/* The first round reads every thread, and the second makes up for that time. Neither says anything
 * of the rate that can be kept. */
static void warn_if_lowered(struct capture_loop *loop, int64_t now)
{
    if (loop->control->rounds <= OPENING_ROUNDS) {
        loop->opening_total = loop->targets.total;
        loop->opening_end = now;
        return;
    }
    uint64_t rounds = loop->control->rounds - OPENING_ROUNDS;
    uint64_t total = loop->targets.total - loop->opening_total;
    if (loop->warned_lowered || total < LOWERED_FEWEST ||
        (total - rounds) * LOWERED_SHARE < total || now - loop->opening_end < NS_PER_SECOND / 2 ||
        loop->host.settings->hang.dump)
        return;
    loop->warned_lowered = true;
    double asked = (double)NS_PER_SECOND / (double)loop->schedule.interval;
    pipeline_post_note(loop->host.pipeline, "rate-lowered", 0, 0, true,
                       "cannot keep %.0f Hz: the rate is lowered to about %.0f Hz, and each round "
                       "counts for the time that it stands for",
                       asked, asked * (double)rounds / (double)total);
}

static int64_t own_cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return ns_from_timespec(time);
}

static struct error *take_round(struct capture_loop *loop, int64_t now)
{
    struct targets *targets = &loop->targets;
    struct control *control = loop->control;
    uint64_t wanted = loop->host.settings->sampling.rounds;
    uint32_t count = schedule_claim(&loop->schedule, now, &loop->lost);
    if (wanted && count > wanted - targets->total)
        count = (uint32_t)(wanted - targets->total);
    if (pipeline_backlog(loop->host.pipeline) > ROUND_BACKLOG_LIMIT) {
        loop->lost += count;
        schedule_plan(&loop->schedule, loop->schedule.typical_cost);
        return NULL;
    }

    control->heartbeat = now;
    int64_t cpu_before = own_cpu_time();
    struct error *error = round_take(targets, count);
    schedule_plan(&loop->schedule, own_cpu_time() - cpu_before);
    loop->lowered += count - 1;
    control->rounds++;
    control->threads = targets->live_threads;
    control->samples += count * targets->live_threads;
    warn_if_lowered(loop, now);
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
            post_segment_end(loop, PARCEL_SEGMENT);
            round_forget_holds(&loop->targets);
            loop->next_segment = now + output_segment_length(loop->host.settings);
        }
        if (round_is_due)
            TRY(take_round(loop, now));
        if (is_over(loop, now))
            break;
        int64_t next = engine->ops->replaces_rounds ? loop->next_segment : loop->schedule.due;
        TRY(serve_until(loop, MIN(next, end_time(loop))));
    }
    return NULL;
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
    loop->control->capture_tid = 0;
    loop->control->capture_ended = true;
    control_wake_main(loop->control);
    return NULL;
}

void capture_loop_finish(struct capture_loop *loop)
{
    post_segment_end(loop, PARCEL_END);
}
