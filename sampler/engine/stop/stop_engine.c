/* The default engine: a running thread is seized, interrupted, copied and released if the rounds
 * allow that, and is otherwise read through perf events. */
#include "sampler/engine/engine.h"

#include "base/clock.h"
#include "sampler/engine/interruption.h"
#include "sampler/engine/stop/stop.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

/* A thread on another CPU stops within this. One that takes longer is waiting for a CPU, and cannot
 * move until it has stopped, so the round goes on without it. */
#define SPIN_FOR (60 * NS_PER_US)
/* How long a thread may be seized before we ask whether it can stop at all. */
#define CHECK_AFTER (20 * NS_PER_MS)
#define LONGEST_FAREWELL (2 * NS_PER_SECOND)

struct seized {
    pid_t tid;
    struct target *process;
    int64_t check_at;
    bool was_blocked;
};

struct stop_engine {
    struct engine engine;
    struct engine_host host;
    int child_signals;
    bool may_spin;
    ARRAY(struct seized) seized;
    /* For threads that must not or cannot be interrupted; NULL where perf is not allowed. */
    struct engine *perf;
    bool tried_perf;
    bool warned_tracer, warned_no_stacks;
    unsigned unexplained_refusals;
};

static struct seized *find_seized(struct stop_engine *self, pid_t tid)
{
    ARRAY_FOR_EACH(seized, &self->seized) {
        if (seized->tid == tid)
            return seized;
    }
    return NULL;
}

static void forget_seized(struct stop_engine *self, struct seized *seized)
{
    target_destroy(seized->process);
    *seized = self->seized.items[--self->seized.count];
}

/* `since` is the earliest that the thread can have stopped. */
static void copy_and_release(struct stop_engine *self, const struct brief_stop *stop, int64_t since)
{
    struct engine_sink *sink = self->host.sink;
    struct seized *seized = find_seized(self, stop->tid);
    struct stopped_registers stopped;
    struct snapshot *snapshot = NULL;
    enum interruption_effect effect = EFFECT_NONE;
    if (stop_read_registers(stop, &stopped) && seized) {
        snapshot = SINK(sink, snapshot_stopped, stop->tid, &stopped);
        effect = interruption_judge(seized->process, &stopped);
    }
    int64_t until = clock_monotonic();
    bool released = stop_release(stop);

    pipeline_count_pause(self->host.pipeline, until - since);
    if (snapshot)
        SINK(sink, deliver, snapshot);
    else
        SINK(sink, deliver_nothing, stop->tid, STACK_END_MISSED);
    if (effect != EFFECT_NONE)
        SINK(sink, notice_effect, stop->tid, stopped.syscall, effect);
    if (seized && released)
        forget_seized(self, seized);
    self->engine.spent |= !seized && !released;
}

static void give_up_on(struct stop_engine *self, struct seized *seized)
{
    SINK(self->host.sink, deliver_nothing, seized->tid, STACK_END_MISSED);
    forget_seized(self, seized);
}

/* Returns whether there was an event. */
static bool handle_event(struct stop_engine *self, int64_t since)
{
    struct brief_stop stop = stop_poll();
    if (stop.kind == STOP_HELD) {
        copy_and_release(self, &stop, since);
    } else if (stop.kind == STOP_EXITED) {
        struct seized *seized = find_seized(self, stop.tid);
        SINK(self->host.sink, notice_reaped, stop.tid, stop.status);
        if (seized)
            give_up_on(self, seized);
    } else if (stop.kind == STOP_NO_TRACEES) {
        while (self->seized.count)
            give_up_on(self, self->seized.items);
    }
    return stop.kind == STOP_HELD || stop.kind == STOP_EXITED;
}

static void handle_events(struct stop_engine *self)
{
    while (self->seized.count && handle_event(self, clock_monotonic())) {
    }
}

static void start_perf(struct stop_engine *self)
{
    if (!self->tried_perf)
        error_destroy(perf_engine_create(&self->host, &self->perf));
    self->tried_perf = true;
}

static bool ask_perf(struct stop_engine *self, const struct capture_request *request)
{
    start_perf(self);
    if (self->perf)
        self->perf->ops->request(self->perf, request);
    return self->perf != NULL;
}

static pid_t process_of(pid_t tid)
{
    struct thread_status status;
    return proc_read_status_of(tid, &status) ? status.pid : tid;
}

static void name_tracer(struct stop_engine *self, pid_t tid, pid_t tracer, const char *effect)
{
    struct thread_stat stat = {0};
    if (!tracer || self->warned_tracer || process_of(tracer) == getpid())
        return;
    proc_read_stat_of(tracer, &stat);
    pipeline_post_note(self->host.pipeline, "tracer", tid, 1, true,
                       "thread %d is traced by %s (pid %d): %s", tid, stat.name, process_of(tracer),
                       effect);
    self->warned_tracer = true;
}

static void spare(struct stop_engine *self, const struct capture_request *request)
{
    struct thread_status status;
    if (request->is_first && !request->is_new && self->host.settings->sampling.prefers_perf &&
        target_read_status(request->process, request->tid, &status))
        name_tracer(self, request->tid, status.tracer,
                    "running threads are read through perf events");
    if (ask_perf(self, request) || SINK(self->host.sink, retry_without_perf, request->tid))
        return;
    SINK(self->host.sink, deliver_nothing, request->tid, STACK_END_NOT_STOPPED);
    if (!self->warned_no_stacks && !self->host.settings->sampling.no_stop)
        pipeline_post_note(
            self->host.pipeline, "not-stopped", request->tid, 1, true,
            "thread %d makes calls that an interrupt could cut short, and perf events "
            "are not allowed: it has no stacks while it runs",
            request->tid);
    self->warned_no_stacks = true;
}

static void handle_refusal(struct stop_engine *self, const struct capture_request *request)
{
    struct thread_status status = {0};
    struct thread_position position = {0};
    /* A thread that is exiting is refused in the same way. */
    bool refused = errno != ESRCH && target_read_status(request->process, request->tid, &status) &&
                   target_read_position(request->process, request->tid, &position) &&
                   proc_thread_has_memory(request->process, request->tid);
    /* stop_blocked_thread may have it for a moment. */
    if (!refused || (status.tracer && process_of(status.tracer) == getpid())) {
        SINK(self->host.sink, deliver_nothing, request->tid, STACK_END_MISSED);
        return;
    }

    bool has_stacks = !position.is_unseen && ask_perf(self, request);
    if (!has_stacks)
        SINK(self->host.sink, deliver_nothing, request->tid,
             status.tracer ? STACK_END_OTHER_TRACER : STACK_END_MISSED);
    const char *effect = has_stacks           ? "running threads are read through perf events"
                         : position.is_unseen ? "blocked threads have no stacks"
                                              : "only blocked threads have stacks";
    name_tracer(self, request->tid, status.tracer, effect);
    /* Another tracer may have let go between the refusal and our look. */
    if (!status.tracer && ++self->unexplained_refusals == 10)
        pipeline_post_note(self->host.pipeline, "ptrace-refused", request->tid, 1, true,
                           "ptrace is refused, probably by a seccomp filter: %s", effect);
}

static void set_reap_alarm(const struct stop_engine *self, int64_t period)
{
    int saved = errno;
    struct itimerspec timer = {timespec_from_ns(period), timespec_from_ns(period)};
    timerfd_settime(self->host.reap_alarm_fd, 0, &timer, NULL);
    errno = saved;
}

/* An exec could be waiting for us to reap a thread that is still seized, and we for the exec. */
static bool seize(struct stop_engine *self, pid_t tid)
{
    if (!self->seized.count)
        return stop_begin(tid);
    set_reap_alarm(self, NS_PER_MS);
    bool seized = stop_begin(tid);
    set_reap_alarm(self, 0);
    return seized;
}

static void request(struct engine *engine, const struct capture_request *request)
{
    struct stop_engine *self = (struct stop_engine *)engine;
    /* We could not hide the interrupt from a 32-bit Arm thread. */
    if (!request->may_interrupt || request->process->machine == MACHINE_UNKNOWN) {
        spare(self, request);
        return;
    }
    if (!seize(self, request->tid)) {
        handle_refusal(self, request);
        return;
    }
    int64_t start = clock_monotonic();
    ARRAY_PUSH(&self->seized, (struct seized){request->tid, target_share(request->process),
                                              start + CHECK_AFTER, false});
    for (int64_t now = start; !request->shares_cpu && find_seized(self, request->tid);
         now = clock_monotonic()) {
        if (!handle_event(self, now) && (!self->may_spin || now - start > SPIN_FOR))
            break;
    }
}

/* A thread in an uninterruptible sleep, or a leader that has exited, neither stops nor can be
 * detached. Returns when to check again. */
static int64_t check_slow_stops(struct stop_engine *self, int64_t now)
{
    int64_t next = INT64_MAX;
    for (size_t i = self->seized.count; i-- > 0;) {
        struct seized *seized = &self->seized.items[i];
        struct thread_stat stat;
        if (now >= seized->check_at) {
            bool exists = target_read_stat(seized->process, seized->tid, &stat);
            bool blocked = !exists || (stat.state != 'R' && stat.state != 't');
            if (blocked && seized->was_blocked) {
                self->engine.spent = true;
                forget_seized(self, seized);
                continue;
            }
            seized->was_blocked = blocked;
            seized->check_at = now + CHECK_AFTER / 4;
        }
        next = seized->check_at < next ? seized->check_at : next;
    }
    return next;
}

/* Returns false when the session woke us. */
static bool wait_for_stops(struct stop_engine *self, int64_t deadline, int wake_fd)
{
    struct pollfd watched[] = {{wake_fd, POLLIN, 0}, {self->child_signals, POLLIN, 0}};
    int64_t now = clock_monotonic();
    int64_t check_at = check_slow_stops(self, now);
    if (self->engine.spent && wake_fd >= 0)
        return false;
    if (wake_fd < 0 && !self->seized.count)
        return true;
    struct timespec timeout = timespec_from_ns((check_at < deadline ? check_at : deadline) - now);
    ppoll(watched, self->seized.count ? 2 : 1, &timeout, NULL);
    if (watched[1].revents) {
        struct signalfd_siginfo taken;
        while (read(self->child_signals, &taken, sizeof taken) < 0 && errno == EINTR) {
        }
    }
    handle_events(self);
    return !watched[0].revents;
}

static struct error *serve(struct engine *engine, int64_t deadline)
{
    struct stop_engine *self = (struct stop_engine *)engine;
    /* With no stop to wait for, the perf engine can answer as soon as it has its ticks. */
    bool perf_sleeps = self->perf && !self->seized.count;
    handle_events(self);
    while (!perf_sleeps && deadline && clock_monotonic() < deadline &&
           wait_for_stops(self, deadline, self->host.wake_fd)) {
    }
    /* A schedule that is always behind never waits. */
    if (deadline)
        check_slow_stops(self, clock_monotonic());
    return self->perf && deadline ? self->perf->ops->serve(self->perf, perf_sleeps ? deadline : 0)
                                  : NULL;
}

static void await_answer(struct engine *engine, pid_t tid, int64_t deadline)
{
    struct stop_engine *self = (struct stop_engine *)engine;
    while (find_seized(self, tid) && clock_monotonic() < deadline)
        wait_for_stops(self, deadline, -1);
}

static void forget_thread(struct engine *engine, pid_t tid)
{
    struct engine *perf = ((struct stop_engine *)engine)->perf;
    if (perf && perf->ops->forget_thread)
        perf->ops->forget_thread(perf, tid);
}

static void destroy(struct engine *engine)
{
    struct stop_engine *self = (struct stop_engine *)engine;
    /* Threads that can stop are waited for, so that the interrupt is hidden from them too. */
    int64_t deadline = clock_monotonic() + LONGEST_FAREWELL;
    handle_events(self);
    while (self->seized.count && clock_monotonic() < deadline)
        wait_for_stops(self, deadline, -1);
    while (self->seized.count)
        forget_seized(self, self->seized.items);
    if (self->perf)
        self->perf->ops->destroy(self->perf);
    ARRAY_DEINIT(&self->seized);
    cleanup_fd(&self->child_signals);
    free(self);
}

struct error *stop_engine_create(const struct engine_host *host, struct engine **engine)
{
    static const struct engine_ops ops = {.request = request,
                                          .serve = serve,
                                          .await_answer = await_answer,
                                          .forget_thread = forget_thread,
                                          .destroy = destroy};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    int child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (child_signals < 0)
        return error_from_errno(errno, "cannot create a signalfd");

    struct stop_engine *self = mem_alloc(sizeof *self);
    *self = (struct stop_engine){.engine.ops = &ops,
                                 .host = *host,
                                 .child_signals = child_signals,
                                 .may_spin = sysconf(_SC_NPROCESSORS_ONLN) > 1};
    /* Starting it stalls, which a dump of blocked threads need not wait for. */
    if (host->settings->sampling.prefers_perf && !host->settings->hang.dump)
        start_perf(self);
    *engine = &self->engine;
    return NULL;
}
