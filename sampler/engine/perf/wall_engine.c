/* Answers for running threads in wall-clock rounds, each from a clock of its own. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/message.h"
#include "sampler/engine/perf/engines.h"
#include "sampler/engine/perf/events.h"
#include "sampler/engine/perf/thread_clock.h"
#include "sampler/target/live/thread.h"

#define LONGEST_PERIOD (10 * NS_PER_MS)
#define FIRST_TICK_PATIENCE (50 * NS_PER_US)
#define SHORTEST_PAUSE (100 * NS_PER_US)
#define PROMPT_PATIENCE (20 * NS_PER_MS)
/* A thread that is not seen running for this long gives up its event and its locked memory. */
#define IDLE_LIMIT (10 * NS_PER_SECOND)

struct watched_thread {
    pid_t tid;
    struct target *process;
    struct thread_clock clock;
    struct thread_clock prompt_clock; /* ticks only on demand; zero until it is needed */
    int64_t prompt_deadline;          /* 0 unless such a tick is awaited */
    int64_t last_request, next_look;
    unsigned prompt_polls;
    bool is_pending, is_in_call;
    UT_hash_handle hh;
};

struct wall_engine {
    struct engine engine;
    struct engine_host host;
    bool with_kernel, has_warned, has_noted_period;
    /* Opening the first event of a thread stalls while the kernel patches its scheduler. */
    int standing_event;
    struct watched_thread *threads;
    size_t pending_count, prompt_count;
    int64_t pause, next_expiry;
};

static void destroy_thread(struct watched_thread *thread)
{
    thread_clock_deinit(&thread->clock);
    if (thread->prompt_clock.tid)
        thread_clock_deinit(&thread->prompt_clock);
    target_destroy(thread->process);
    free(thread);
}

static void set_pending(struct wall_engine *wall, struct watched_thread *thread, bool is_pending)
{
    wall->pending_count = wall->pending_count - thread->is_pending + is_pending;
    thread->is_pending = is_pending;
}

static void set_prompt_deadline(struct wall_engine *wall, struct watched_thread *thread,
                                int64_t deadline)
{
    wall->prompt_count = wall->prompt_count - (thread->prompt_deadline != 0) + (deadline != 0);
    thread->prompt_deadline = deadline;
}

static void drop_thread(struct wall_engine *wall, struct watched_thread *thread)
{
    set_prompt_deadline(wall, thread, 0);
    set_pending(wall, thread, false);
    HASH_DEL(wall->threads, thread);
    destroy_thread(thread);
}

static void give_up_on(struct wall_engine *wall, struct watched_thread *thread, int errno_value)
{
    pid_t tid = thread->tid;
    drop_thread(wall, thread);
    if (errno_value != ESRCH && SINK(wall->host.sink, retry_without_perf, tid))
        return;
    if (errno_value != ESRCH && !wall->has_warned) {
        wall->has_warned = true;
        DESTROY(error) struct error *error = perf_explain_failure(errno_value, "cpu-clock", tid);
        message_warning("%s", error->message);
        perf_engine_note(&wall->host, "perf-unavailable", 1, error->message);
    }
    SINK(wall->host.sink, deliver_nothing, tid,
         errno_value == ESRCH ? STACK_END_MISSED : STACK_END_NOT_STOPPED);
}

static struct snapshot *make_snapshot(const struct watched_thread *thread, enum tick tick)
{
    /* After an exec that the rounds have yet to notice, it would get the old program's names. */
    bool is_current = target_is_current(thread->process);
    const struct perf_sample *latest = &thread->clock.latest;
    bool is_misplaced = tick == TICK_SAMPLED && thread->is_in_call && !latest->in_kernel;
    if (tick == TICK_SAMPLED && is_current && !is_misplaced) {
        struct snapshot *sampled = perf_sample_snapshot(latest);
        sampled->time = 0; /* it stands for now */
        sampled->age = clock_monotonic() - latest->time;
        heap_stack_assign(&sampled->heap, &thread->clock.heap);
        return sampled;
    }
    struct snapshot *snapshot =
        snapshot_create(thread->process->pid, thread->tid, thread->process->machine);
    snapshot->state = 'R';
    snapshot->in_kernel = tick == TICK_IN_KERNEL || is_misplaced;
    snapshot->why_empty = is_misplaced          ? STACK_END_NOT_STOPPED
                          : snapshot->in_kernel ? STACK_END_IN_KERNEL
                                                : STACK_END_MISSED;
    return snapshot;
}

static void note_long_period(struct wall_engine *wall, const struct thread_clock *clock)
{
    int64_t period = thread_clock_period(clock);
    if (wall->has_noted_period || period < clock->period * 3 / 2 || wall->host.settings->hang.dump)
        return;
    wall->has_noted_period = true;
    pipeline_post_note(wall->host.pipeline, NOTE_RATE_LOWERED, clock->tid, 1, false,
                       "a running thread's interpreter was read about %.0f times a second, as more "
                       "would slow it by over 4%%; shares stay true",
                       (double)NS_PER_SECOND / (double)period);
}

/* False when there is no answer yet. */
static bool answer(struct wall_engine *wall, struct watched_thread *thread)
{
    enum tick tick = thread_clock_read(&thread->clock);
    if (tick == TICK_NONE_YET)
        return false;
    if (tick == TICK_BROKEN) {
        give_up_on(wall, thread, errno);
        return true;
    }
    set_pending(wall, thread, false);
    note_long_period(wall, &thread->clock);
    DESTROY(snapshot) struct snapshot *snapshot = make_snapshot(thread, tick);
    if (!SINK(wall->host.sink, retry_with_stop, snapshot, thread->clock.latest.stack_fills_copy))
        SINK(wall->host.sink, deliver, TAKE(snapshot));
    if (!thread_clock_continue(&thread->clock))
        give_up_on(wall, thread, errno);
    return true;
}

/* An irrational share of the interval keeps the ticks from locking on to periodic work. */
static int64_t tick_period(const struct settings *settings)
{
    int64_t interval = settings->sampling.interval;
    return (int64_t)((double)(interval < LONGEST_PERIOD ? interval : LONGEST_PERIOD) * 1.0472136);
}

/* There may be no such event to be had, as when locked memory is short. */
static void ask_for_prompt_tick(struct wall_engine *wall, struct watched_thread *thread)
{
    struct thread_clock *prompt = &thread->prompt_clock;
    if (!prompt->tid) {
        *prompt = (struct thread_clock){
            .tid = thread->tid, .with_kernel = wall->with_kernel, .wakes = true};
        if (!thread_clock_start(prompt))
            thread_clock_deinit(prompt);
    } else if (prompt->fd >= 0 && !thread_clock_rearm(prompt)) {
        return;
    }
    if (prompt->fd < 0)
        return;
    set_prompt_deadline(wall, thread, clock_monotonic() + PROMPT_PATIENCE);
    thread->prompt_polls = 0;
}

static void deliver_prompt_ticks(struct wall_engine *wall, int64_t now)
{
    for (struct watched_thread *thread = wall->threads; thread; thread = thread->hh.next) {
        if (!thread->prompt_deadline)
            continue;
        enum tick tick = thread_clock_read(&thread->prompt_clock);
        if (tick == TICK_NONE_YET && now < thread->prompt_deadline)
            continue;
        set_prompt_deadline(wall, thread, 0);
        if (tick != TICK_SAMPLED)
            continue;
        struct snapshot *snapshot = perf_sample_snapshot(&thread->prompt_clock.latest);
        snapshot->age = clock_monotonic() - thread->prompt_clock.latest.time;
        snapshot->is_prompt = true;
        SINK(wall->host.sink, deliver, snapshot);
    }
}

/* An event to sleep on until its tick; -1 for none. That of a thread that has ended is always
 * ready. */
static int prompt_to_await(struct wall_engine *wall)
{
    enum { POLLS_MOST = 4 };
    struct watched_thread *latest = NULL;
    for (struct watched_thread *thread = wall->threads; thread; thread = thread->hh.next) {
        if (thread->prompt_deadline > (latest ? latest->prompt_deadline : 0))
            latest = thread;
    }
    return latest && latest->prompt_polls++ < POLLS_MOST ? latest->prompt_clock.fd : -1;
}

static void request(struct engine *engine, const struct capture_request *request)
{
    struct wall_engine *wall = (struct wall_engine *)engine;
    struct watched_thread *thread;
    HASH_FIND_INT(wall->threads, &request->tid, thread);
    if (thread && thread->process != request->process) { /* it has called exec */
        drop_thread(wall, thread);
        thread = NULL;
    }
    bool is_unwatched = !thread;
    if (is_unwatched) {
        thread = mem_alloc(sizeof *thread);
        *thread = (struct watched_thread){
            .tid = request->tid,
            .process = target_share(request->process),
            .clock = {.process = request->process,
                      .heap_plan = request->heap_plan,
                      .tid = request->tid,
                      .period = tick_period(wall->host.settings),
                      .with_kernel = wall->with_kernel,
                      .with_kernel_frames = wall->with_kernel &&
                                            wall->host.settings->sampling.engine == ENGINE_PERF}};
        HASH_ADD_INT(wall->threads, tid, thread);
    }
    if (is_unwatched ? !thread_clock_start(&thread->clock)
                     : !thread_clock_set_heap_plan(&thread->clock, &request->heap_plan)) {
        give_up_on(wall, thread, errno);
        return;
    }
    if (request->wants_prompt)
        ask_for_prompt_tick(wall, thread);
    thread->last_request = thread->next_look = clock_monotonic();
    thread->is_in_call = request->is_in_call;
    int64_t patience = request->is_new ? thread->last_request + FIRST_TICK_PATIENCE : 0;
    while (!answer(wall, thread)) {
        if (clock_monotonic() < patience)
            continue;
        set_pending(wall, thread, true);
        wall->pause = SHORTEST_PAUSE;
        break;
    }
}

/* An answer counts for every round until it comes, so one that blocks first must not be awaited. A
 * thread that has waited long for a CPU is asked less often, as there may be thousands. */
static void answer_pending(struct wall_engine *wall, int64_t now)
{
    struct watched_thread *thread, *next;
    HASH_ITER(hh, wall->threads, thread, next) {
        if (!thread->is_pending || now < thread->next_look)
            continue;
        thread->next_look = now + (now - thread->last_request) / 4;
        struct thread_position position;
        bool runs =
            target_read_position(thread->process, thread->tid, &position) && position.running;
        if (!answer(wall, thread) && !runs) {
            set_pending(wall, thread, false);
            SINK(wall->host.sink, deliver_nothing, thread->tid, STACK_END_MISSED);
        }
    }
}

static void expire_idle(struct wall_engine *wall, int64_t now)
{
    if (now < wall->next_expiry)
        return;
    wall->next_expiry = now + NS_PER_SECOND;
    struct watched_thread *thread, *next;
    HASH_ITER(hh, wall->threads, thread, next) {
        if (!thread->is_pending && now - thread->last_request > IDLE_LIMIT)
            drop_thread(wall, thread);
    }
}

static struct error *serve(struct engine *engine, int64_t deadline)
{
    struct wall_engine *wall = (struct wall_engine *)engine;
    for (;;) {
        if (wall->pending_count)
            answer_pending(wall, clock_monotonic());
        int64_t now = clock_monotonic();
        if (wall->prompt_count)
            deliver_prompt_ticks(wall, now);
        expire_idle(wall, now);
        if (now >= deadline)
            return NULL;
        bool looks_again = wall->pending_count && now + wall->pause < deadline;
        if (!perf_engine_sleep(&wall->host, wall->prompt_count ? prompt_to_await(wall) : -1,
                               looks_again ? now + wall->pause : deadline))
            return NULL;
        if (wall->pause < LONGEST_PERIOD)
            wall->pause *= 2;
    }
}

static void forget_thread(struct engine *engine, pid_t tid)
{
    struct wall_engine *wall = (struct wall_engine *)engine;
    struct watched_thread *thread;
    HASH_FIND_INT(wall->threads, &tid, thread);
    if (thread)
        drop_thread(wall, thread);
}

static void destroy(struct engine *engine)
{
    struct wall_engine *wall = (struct wall_engine *)engine;
    for (struct watched_thread *thread = wall->threads; thread; thread = thread->hh.next)
        thread->next_look = 0;
    answer_pending(wall, clock_monotonic());
    for (const struct watched_thread *thread = wall->threads; thread; thread = thread->hh.next) {
        if (thread->is_pending)
            SINK(wall->host.sink, deliver_nothing, thread->tid, STACK_END_MISSED);
    }
    HASH_DESTROY_ALL(wall->threads, destroy_thread);
    cleanup_fd(&wall->standing_event);
    free(wall);
}

struct error *perf_wall_engine_create(const struct engine_host *host, bool with_kernel,
                                      struct engine **created)
{
    static const struct engine_ops ops = {
        .request = request, .serve = serve, .forget_thread = forget_thread, .destroy = destroy};
    struct perf_event_attr idle = perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    idle.disabled = idle.exclude_kernel = 1;
    CLEANUP_FD int standing_event = perf_open(&idle, 0, -1);
    for (size_t i = 0; i < host->pid_count; i++) {
        CLEANUP_FD int trial = perf_open(&idle, host->pids[i], -1);
        if (trial < 0 && errno != ESRCH)
            return perf_explain_failure(errno, "cpu-clock", host->pids[i]);
    }
    struct wall_engine *wall = mem_alloc(sizeof *wall);
    *wall = (struct wall_engine){.engine.ops = &ops,
                                 .host = *host,
                                 .with_kernel = with_kernel,
                                 .standing_event = take_fd(&standing_event)};
    *created = &wall->engine;
    return NULL;
}
