#include "sampler/cli/session.h"

#include "base/clock.h"
#include "base/message.h"
#include "sampler/cli/launch.h"
#include "sampler/cli/progress.h"
#include "sampler/cli/report_pipe.h"
#include "sampler/cli/supervisor.h"
#include "sampler/common/priority.h"
#include "sampler/engine/perf/events.h"
#include "sampler/engine/stop/stop.h"
#include "sampler/engine/trace/trace.h"
#include "sampler/engine/trace/tracepoints/program.h"
#include "sampler/record/pipeline_queue.h"
#include "sampler/record/recorder.h"
#include "sampler/rounds/capture_loop.h"
#include "sampler/rounds/round.h"
#include "sampler/target/live/orphans.h"

#include <poll.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define SLOW_ROUND (50 * NS_PER_MS)
/* Reading a process's memory waits for its mmap lock, which a hung file system can hold for ever.
 */
#define STUCK_ROUND (10 * NS_PER_SECOND)
enum { STATUS_INTERVAL_MS = 100 };

struct session {
    struct settings *settings;
    struct supervisor supervisor;
    struct launch launch;
    struct control control;
    struct capture_loop loop;
    struct output *output;
    struct report_pipe *report;
    struct trace_program *trace_program;
    ARRAY(int) root_exits; /* pidfds of the named processes that still run */

    pthread_t capture_thread, recorder_thread;
    bool capturing, released, orphaned, pause_unconfirmed;
    unsigned end_orders;
    int64_t begun;
    int64_t last_seen_running; /* the capture thread, in a slow round */
    struct error *error, *recorder_error;
};

static void fail(struct session *session, struct error *error)
{
    if (!error)
        return;
    if (session->error)
        error_destroy(error);
    else
        session->error = error;
    control_request_end(&session->control);
}

static void obey(struct session *session, struct order order)
{
    struct control *control = &session->control;
    if (order.kind == ORDER_PAUSE || order.kind == ORDER_RESUME) {
        control->paused = session->pause_unconfirmed = order.kind == ORDER_PAUSE;
        control_wake_capture(control);
        if (session->report)
            (control->paused ? report_pipe_suspend : report_pipe_resume)(session->report);
        return;
    }
    session->orphaned |= order.kind == ORDER_ORPHANED;
    session->end_orders++;
    if (order.signal && session->launch.pid && !session->loop.targets.launched_reaped)
        kill(session->launch.pid, order.signal);
    control->give_up = true;
    control_request_end(control);
}

/* Waits a moment for something to happen, and handles what concerns the main thread. */
static void attend(struct session *session)
{
    enum { ORDERS, SIGNALS, WAKE, REAP, EXEC, VIEWER, ROOT_EXIT, WATCHED_COUNT };
    struct control *control = &session->control;
    size_t roots = session->root_exits.count;
    int fds[WATCHED_COUNT] = {
        [ORDERS] = session->supervisor.socket,
        [SIGNALS] = session->supervisor.signals,
        [WAKE] = control->main_wake_fd,
        [REAP] = control->reap_alarm_fd,
        [EXEC] = session->released ? session->launch.socket : -1,
        [VIEWER] = session->report && !control->ending ? report_pipe_quit_fd(session->report) : -1,
        [ROOT_EXIT] = roots && control->started ? session->root_exits.items[roots - 1] : -1,
    };
    struct pollfd watched[WATCHED_COUNT];
    for (size_t i = 0; i < WATCHED_COUNT; i++)
        watched[i] = (struct pollfd){fds[i], POLLIN, 0};
    poll(watched, WATCHED_COUNT, STATUS_INTERVAL_MS);

    for (struct order order; (watched[ORDERS].revents || watched[SIGNALS].revents) &&
                             (order = supervisor_next_order(&session->supervisor)).kind;)
        obey(session, order);
    if (watched[WAKE].revents)
        control_drain(control->main_wake_fd);
    if (watched[REAP].revents) {
        control_drain(control->reap_alarm_fd);
        stop_reap_for_tracer(session->launch.pid);
    }
    if (watched[EXEC].revents) {
        struct error *error = launch_confirm(&session->launch);
        control->started = !error;
        control_wake_capture(control);
        fail(session, error);
    }
    if (watched[ROOT_EXIT].revents) {
        close(session->root_exits.items[--session->root_exits.count]);
        control->roots_exited = roots == 1;
        control_wake_capture(control);
    }
    if (watched[VIEWER].revents)
        control_request_end(control);
    if (session->released)
        orphans_reap(session->launch.pid);
}

static void start_capture_thread(struct session *session)
{
    session->control.capture_ended = false;
    int failure = pthread_create(&session->capture_thread, NULL, capture_loop_run, &session->loop);
    session->capturing = !failure;
    if (failure)
        fail(session, error_from_errno(failure, "cannot start a thread"));
}

/* Returns false when the capture thread is beyond help. */
static bool watch_for_slow_round(struct session *session)
{
    int64_t began = session->control.heartbeat;
    int64_t length = began ? clock_monotonic() - began : 0;
    /* Before Linux 5.7, reading /proc waits for an exec just as seizing does. */
    if (length > SLOW_ROUND && !trace_is_wanted(&session->settings->trace))
        stop_reap_for_tracer(session->launch.pid);
    /* On a crowded machine a round is slow, but not stuck. */
    struct thread_stat capture;
    if (length > SLOW_ROUND && proc_read_stat_of(session->control.capture_tid, &capture) &&
        capture.state == 'R')
        session->last_seen_running = clock_monotonic();
    if (MIN(length, clock_monotonic() - session->last_seen_running) < STUCK_ROUND ||
        session->settings->trace.functions.count)
        return true;
    fail(session, error_create("the kernel has not answered a read of the target for %d s; a "
                               "thread in uninterruptible I/O may hold its memory lock "
                               "(see /proc/PID/task/*/stack)",
                               (int)(STUCK_ROUND / NS_PER_SECOND)));
    return false;
}

static void capture(struct session *session)
{
    struct control *control = &session->control;
    start_capture_thread(session);
    while (session->capturing || (session->loop.wants_new_thread && !control->ending)) {
        if (!session->capturing && !control->paused)
            start_capture_thread(session);
        attend(session);
        if (session->capturing && control->capture_ended) {
            pthread_join(session->capture_thread, NULL);
            session->capturing = false;
            fail(session, TAKE(session->loop.error));
            round_close_requests(&session->loop.targets);
        }
        if (session->launch.pid && control->engine_ready && !session->released &&
            !control->ending) {
            launch_release(&session->launch);
            session->released = true;
        }
        bool keeps_running =
            trace_is_wanted(&session->settings->trace) || session->settings->sampling.event;
        if (session->pause_unconfirmed && (!session->capturing || keeps_running)) {
            message_status_clear();
            supervisor_confirm_pause(&session->supervisor);
            session->pause_unconfirmed = false;
        }
        if (!watch_for_slow_round(session))
            return;
        if (!control->paused)
            progress_show(session->settings, control, clock_monotonic() - session->begun);
    }
}

static void *record(void *argument)
{
    struct session *session = argument;
    pthread_setname_np(pthread_self(), "psample-record");
    priority_prefer_throughput();
    const struct sampling_settings *sampling = &session->settings->sampling;
    bool is_perf_alone =
        sampling->engine == ENGINE_PERF || sampling->event || session->trace_program;
    bool may_stop =
        !sampling->no_stop && !is_perf_alone && !trace_is_wanted(&session->settings->trace);
    struct recorder_host host = {
        .settings = session->settings,
        .pipeline = session->loop.host.pipeline,
        .output = session->output,
        .control = &session->control,
        .method = {.engine = is_perf_alone            ? ENGINE_NAME_PERF
                             : sampling->prefers_perf ? ENGINE_NAME_BOTH
                                                      : ENGINE_NAME_PTRACE,
                   .event = "wall",
                   .interval = sampling->interval},
        .stop_blocked = may_stop ? stop_blocked_thread : NULL,
    };
    if (sampling->event)
        perf_describe_event(sampling, &host.method);
    session->recorder_error = recorder_run(&host);
    session->control.recorder_ended = true;
    control_wake_main(&session->control);
    return NULL;
}

static struct error *capture_and_record(struct session *session)
{
    int failure = pthread_create(&session->recorder_thread, NULL, record, session);
    if (failure)
        return error_from_errno(failure, "cannot start a thread");
    capture(session);
    capture_loop_finish(&session->loop);
    /* Closing the files of many threads takes a while, for which the report need not wait. */
    if (!session->capturing)
        targets_deinit(&session->loop.targets);
    int64_t give_up_at = session->capturing ? clock_monotonic() + NS_PER_SECOND : INT64_MAX;
    while (!session->control.recorder_ended && clock_monotonic() < give_up_at)
        attend(session);
    /* Only our exit ends a thread that is stuck in the kernel. */
    if (session->capturing)
        _exit(error_report(session->error));
    pthread_join(session->recorder_thread, NULL);
    message_status_clear();
    fail(session, session->recorder_error);
    return TAKE(session->error);
}

static void watch_root_exits(struct session *session)
{
    const struct engine_host *host = &session->loop.host;
    for (size_t i = 0; i < host->pid_count; i++) {
        int fd = (int)syscall(SYS_pidfd_open, host->pids[i], 0);
        if (fd >= 0)
            ARRAY_PUSH(&session->root_exits, fd);
    }
}

static size_t count_threads(const struct engine_host *host)
{
    size_t threads = 0;
    for (size_t i = 0; i < host->pid_count; i++) {
        struct thread_stat stat;
        threads += proc_read_stat_of(host->pids[i], &stat) ? stat.thread_count : 0;
    }
    return threads;
}

static struct error *prepare(struct session *session, struct target **handles)
{
    const struct settings *settings = session->settings;
    struct capture_loop *loop = &session->loop;
    TRY(supervisor_start(&session->supervisor, settings->ready_fd));
    if (settings->targets.command)
        TRY(launch_prepare(&session->launch, settings, &session->supervisor.original_mask));
    TRY(trace_choose_method(session->settings, &session->trace_program));
    TRY(control_init(&session->control));
    TRY(output_create(settings, &session->control.give_up, &session->output));
    if (settings->hang.dump || settings->hang.top) {
        int copy;
        TRY(report_pipe_start(settings, &session->report, &copy));
        if (copy >= 0)
            output_add_copy(session->output, copy);
    }
    supervisor_leave_job();

    bool launched = session->launch.pid != 0;
    session->control.started = !launched;
    loop->control = &session->control;
    loop->handles = handles;
    loop->host = (struct engine_host){
        .settings = settings,
        .pipeline = pipeline_create(),
        .sink = &loop->targets.sink,
        .pids = launched ? &session->launch.pid : settings->targets.pids.items,
        .pid_count = launched ? 1 : settings->targets.pids.count,
        .launched = launched,
        .wake_fd = session->control.capture_wake_fd,
        .reap_alarm_fd = session->control.reap_alarm_fd,
        .trace_program = session->trace_program,
    };
    loop->targets = (struct targets){.sink.ops = &targets_sink_ops,
                                     .settings = settings,
                                     .pipeline = loop->host.pipeline,
                                     .spare_files = kept_files_prepare(count_threads(&loop->host)),
                                     .random = (uint64_t)clock_monotonic(),
                                     .sees_kernel_stacks = proc_shows_kernel_stacks(),
                                     .ticks_may_end = cpus_may_stop_ticking(),
                                     .launched = session->launch.pid};
    watch_root_exits(session);
    session->begun = clock_monotonic();
    return NULL;
}

/* The command is the user's: it is waited for, never ended, unless a signal says so. */
static int wait_for_command(struct session *session)
{
    struct targets *targets = &session->loop.targets;
    int status = targets->launched_status;
    for (bool told = false; !targets->launched_reaped; attend(session)) {
        if (waitpid(session->launch.pid, &status, WNOHANG) != 0)
            break;
        if (session->orphaned || session->end_orders > 1)
            return EXIT_FAILURE;
        if (!told && !session->end_orders)
            message_info("the recording is finished; waiting for %s (pid %d) to end",
                         session->launch.name, session->launch.pid);
        told = true;
    }
    return launch_exit_status(status);
}

static struct error *run(struct session *session, struct target **handles, int *exit_status)
{
    TRY(prepare(session, handles));
    TRY(capture_and_record(session));
    const struct capture_loop *loop = &session->loop;
    struct pause_totals pauses = pipeline_pauses(loop->host.pipeline);
    if (loop->start)
        progress_conclude(session->settings, &session->control, &pauses, loop->end - loop->start,
                          output_path(session->output));
    output_destroy(TAKE(session->output));
    if (session->report)
        TRY(report_pipe_finish(session->report, exit_status));
    if (session->control.found_hang)
        *exit_status = EXIT_HANG_FOUND;
    else if (session->released && !session->settings->hang.check)
        *exit_status = wait_for_command(session);
    return NULL;
}

struct error *session_run(const struct settings *settings, struct target **handles,
                          int *exit_status)
{
    struct settings chosen = *settings;
    struct session session = {
        .settings = &chosen,
        .launch.socket = -1,
        .control = {.capture_wake_fd = -1, .main_wake_fd = -1, .reap_alarm_fd = -1},
    };
    struct error *error = run(&session, handles, exit_status);

    if (session.report)
        report_pipe_destroy(session.report);
    if (session.output)
        output_destroy(session.output);
    trace_program_cleanup(&session.trace_program);
    targets_deinit(&session.loop.targets);
    if (session.loop.host.pipeline)
        pipeline_destroy(session.loop.host.pipeline);
    ARRAY_FOR_EACH(fd, &session.root_exits)
        close(*fd);
    ARRAY_DEINIT(&session.root_exits);
    control_deinit(&session.control);
    cleanup_fd(&session.launch.socket);
    return error;
}
