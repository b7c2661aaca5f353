#include "report/import/ctf/trace.h"

#include "base/clock.h"
#include "format/syscalls.h"

#include <inttypes.h>
#include <sched.h>
#include <utlist.h>

enum { ERRNO_LIMIT = 4095, FIRST_RESTART_ERRNO = 512, SIGNAL_LIMIT = 128 };

/* In 1973. A clock that reads less has some other origin, such as the boot. */
#define EARLIEST_UNIX_TIME (100000000 * NS_PER_SECOND)

void ctf_trace_deinit(struct ctf_trace *trace)
{
    tasks_deinit(&trace->tasks);
    free(trace->host);
    free(trace->kernel);
    ARRAY_DEINIT(&trace->cpus);
    buffer_deinit(&trace->result);
}

static void start(struct ctf_trace *trace, int64_t time)
{
    trace->started = true;
    trace->begin = time;
    struct header_record header = {.version = FORMAT_VERSION,
                                   .tool = "lttng",
                                   .time = time,
                                   .host = trace->host,
                                   .kernel = trace->kernel,
                                   .source = trace->name,
                                   .time_base =
                                       time >= EARLIEST_UNIX_TIME ? TIME_UNIX : TIME_RELATIVE};
    tasks_send(&trace->tasks, &(struct record){.kind = RECORD_HEADER, .header = header});
}

static struct ctf_cpu *cpu_of(struct ctf_trace *trace, const struct ctf_event *event)
{
    while (trace->cpus.count <= event->cpu)
        ARRAY_PUSH(&trace->cpus,
                   (struct ctf_cpu){.cpu_period = ++trace->cpu_periods, .lossy_until = -1});
    return &trace->cpus.items[event->cpu];
}

static struct task *task_of(struct ctf_trace *trace, int64_t time, const struct ctf_thread *thread,
                            pid_t parent)
{
    struct tasks *tasks = &trace->tasks;
    struct task *task = tasks_find(tasks, thread->tid);
    if (task && thread->pid && task->pid_guessed) {
        tasks_move(tasks, task, thread->pid);
    } else if (task && thread->pid && thread->pid != task->group->pid) {
        tasks_free_id(tasks, task);
        task = NULL;
    }
    if (!task) {
        task = tasks_add(tasks, time, thread->tid, thread->pid, parent);
        tasks_rename(tasks, task, thread->tid ? thread->name : "[unknown]");
    }
    if (!task->group->parent)
        task->group->parent = parent;
    return task;
}

static struct task *current_task(struct ctf_trace *trace, const struct ctf_event *event)
{
    struct task *task = tasks_find(&trace->tasks, event->current.tid);
    bool other_parent = task && task->group->exiting && event->parent && task->group->parent &&
                        event->parent != task->group->parent;
    if (task && event->kind == CTF_ENTRY && (other_parent || task_id_is_reused(task, event->time)))
        tasks_free_id(&trace->tasks, task);
    task = task_of(trace, event->time, &event->current, event->parent);
    if (event->has_context && *event->current.name)
        tasks_rename(&trace->tasks, task, event->current.name);
    return task;
}

static void add_entry(struct ctf_trace *trace, const struct ctf_event *event)
{
    struct task *task = current_task(trace, event);
    tasks_open_call(&trace->tasks, task, event->time, event->name, ctf_event_text(event));
    struct pending_syscall *call = &task->call;
    call->makes_thread = call->spawns && (event->value & CLONE_THREAD);
    call->epoch = trace->epoch;
    call->cpu_period = cpu_of(trace, event)->cpu_period;
    buffer_append_string(&call->path, ctf_event_path(event));
    if (task->tid)
        tasks_note_exit_call(&trace->tasks, task);
    else
        tasks_close_call(
            &trace->tasks, task,
            (struct syscall_record){.duration = -1, .result = "?", .unfinished = true});
}

/* While a loss may be happening on any CPU, only a thread that stayed on its own is safe. */
static bool may_pair(struct ctf_trace *trace, struct pending_syscall *call,
                     const struct ctf_event *event)
{
    if (!call->open || call->epoch != trace->epoch ||
        (call->time < trace->lossy_until && call->cpu_period != cpu_of(trace, event)->cpu_period))
        return false;
    return !*event->name || strcmp(event->name, "unknown") == 0 ||
           strcmp(event->name, buffer_string(&call->name)) == 0;
}

static struct syscall_record outcome_of(struct ctf_trace *trace, int64_t value)
{
    struct syscall_record outcome = {.duration = -1, .value = value};
    struct buffer *result = &trace->result;
    result->length = 0;
    if (value < 0 && value >= -ERRNO_LIMIT) {
        int number = (int)-value;
        outcome.value = -1;
        outcome.error = errno_name(number) ? errno_name(number) : "E?";
        if (!errno_name(number))
            buffer_printf(result, "-1 (errno %d)", number);
        else if (number >= FIRST_RESTART_ERRNO)
            buffer_printf(result, "? %s", outcome.error);
        else
            buffer_printf(result, "-1 %s (%s)", outcome.error, strerror(number));
    } else if ((uint64_t)value >> 40) {
        buffer_printf(result, "0x%" PRIx64, (uint64_t)value);
    } else {
        buffer_append_decimal(result, value);
    }
    outcome.result = buffer_string(result);
    return outcome;
}

static bool is_in_exec(struct task *task)
{
    return task->call.open && syscall_execs(buffer_string(&task->call.name));
}

/* After an exec by another thread, the return comes under the leader's id. */
static struct task *follow_exec(struct ctf_trace *trace, struct task *task, int64_t time)
{
    struct task *member;
    if (is_in_exec(task) || task->tid != task->group->pid)
        return task;
    DL_FOREACH(task->group->members, member)
    {
        if (is_in_exec(member))
            return tasks_take_over(&trace->tasks, time, member, task->tid);
    }
    return task;
}

static struct task *spawn(struct ctf_trace *trace, int64_t time, struct task *parent, pid_t tid,
                          bool is_thread)
{
    struct task *child = tasks_spawn(&trace->tasks, time, parent, tid, is_thread);
    /* Old traces do not say which call the child returns from. */
    if (child != parent && !child->call.name.length && parent->call.open && parent->call.spawns) {
        buffer_append_string(&child->call.name, buffer_string(&parent->call.name));
        child->call.spawns = true;
    }
    return child;
}

/* For a trace without the scheduler's fork and exec events. */
static void apply_return(struct ctf_trace *trace, struct task *task, const struct ctf_event *event)
{
    struct pending_syscall *call = &task->call;
    if (call->spawns && !call->child && event->value > 0 && event->value <= INT32_MAX) {
        const struct task *child = tasks_find(&trace->tasks, (pid_t)event->value);
        if (!child || !event->current.pid || child->exiting || child->group->exiting)
            spawn(trace, call->time, task, (pid_t)event->value, call->makes_thread);
    } else if (event->value == 0 && !call->exec_sent && is_in_exec(task)) {
        tasks_exec(&trace->tasks, call->time, task, buffer_string(&call->path), NULL);
    }
}

static void add_return(struct ctf_trace *trace, const struct ctf_event *event)
{
    struct task *task = current_task(trace, event);
    if (event->value == 0 && syscall_execs(event->name))
        task = follow_exec(trace, task, event->time);
    struct pending_syscall *call = &task->call;
    struct syscall_record outcome = outcome_of(trace, event->value);
    const char *outputs = strcmp(event->name, "unknown") == 0 ? "" : ctf_event_text(event);
    if (may_pair(trace, call, event)) {
        outcome.duration = event->time > call->time ? event->time - call->time : 0;
        if (*outputs) {
            buffer_append_string(&call->arguments, call->arguments.length ? " => " : "=> ");
            buffer_append_string(&call->arguments, outputs);
        }
        apply_return(trace, task, event);
    } else {
        bool is_new_child = !call->open && call->spawns && event->value == 0;
        CLEANUP_FREE char *name = mem_strdup(*event->name   ? event->name
                                             : is_new_child ? buffer_string(&call->name)
                                                            : "unknown");
        tasks_open_call(&trace->tasks, task, event->time, name, outputs);
        call->under_way = true;
    }
    tasks_close_call(&trace->tasks, task, outcome);
}

static void add_signal(struct ctf_trace *trace, const struct ctf_event *event)
{
    struct task *task = current_task(trace, event);
    const char *name =
        event->value > 0 && event->value < SIGNAL_LIMIT ? signal_name((int)event->value) : NULL;
    CLEANUP_FREE char *details = mem_format("{%s}", ctf_event_text(event));
    tasks_announce(&trace->tasks, task, event->time);
    struct signal_record signal = {event->time, task->group->pid, task->tid, name ? name : "SIG?",
                                   details};
    tasks_send(&trace->tasks, &(struct record){.kind = RECORD_SIGNAL, .signal = signal});
}

static void update_name(struct ctf_trace *trace, const struct ctf_thread *thread)
{
    struct task *task = thread->tid ? tasks_find(&trace->tasks, thread->tid) : NULL;
    if (task && *thread->name)
        tasks_rename(&trace->tasks, task, thread->name);
}

static void add_switch(struct ctf_trace *trace, const struct ctf_event *event)
{
    struct ctf_cpu *cpu = cpu_of(trace, event);
    /* A packet has no holes, so the CPU that lost events sees all that runs on it meanwhile. */
    if (event->time > cpu->lossy_until)
        cpu->cpu_period = ++trace->cpu_periods;
    update_name(trace, &event->subject);
    update_name(trace, &event->other);
}

static void add_fork(struct ctf_trace *trace, const struct ctf_event *event)
{
    struct task *parent = task_of(trace, event->time, &event->subject, 0);
    bool is_thread = event->other.pid ? event->other.pid != event->other.tid
                                      : parent->call.open && parent->call.makes_thread;
    if (is_thread && event->other.pid && parent->pid_guessed)
        tasks_move(&trace->tasks, parent, event->other.pid);
    spawn(trace, event->time, parent, event->other.tid, is_thread);
    update_name(trace, &event->other);
}

static void add_exec(struct ctf_trace *trace, const struct ctf_event *event)
{
    struct task *task =
        task_of(trace, event->time, event->other.tid ? &event->other : &event->subject, 0);
    task = tasks_take_over(&trace->tasks, event->time, task, event->subject.tid);
    tasks_exec(&trace->tasks, is_in_exec(task) ? task->call.time : event->time, task,
               ctf_event_path(event), NULL);
}

static void add_thread_exit(struct ctf_trace *trace, const struct ctf_event *event)
{
    struct task *task = tasks_find(&trace->tasks, event->subject.tid);
    if (task)
        tasks_end(&trace->tasks, event->time, task, -1);
}

static void add_loss(struct ctf_trace *trace, const struct ctf_event *event)
{
    struct ctf_cpu *cpu = cpu_of(trace, event);
    trace->epoch++;
    cpu->lossy_until = event->until;
    trace->lossy_until = event->until > trace->lossy_until ? event->until : trace->lossy_until;
    trace->losses += event->kind != CTF_LOSS_EDGE;
    if (event->kind == CTF_LOST_EVENTS)
        trace->lost_events += (uint64_t)event->value;
    else if (event->kind == CTF_LOST_PACKETS)
        trace->lost_packets += (uint64_t)event->value;
}

static void add_timed(struct ctf_trace *trace, const struct ctf_event *event)
{
    if (!trace->started)
        start(trace, event->time);
    trace->end = event->time > trace->end ? event->time : trace->end;
    if (event->kind == CTF_ENTRY || event->kind == CTF_RETURN) {
        trace->syscall_events++;
        trace->threadless_events += !event->current.tid;
        (event->kind == CTF_ENTRY ? add_entry : add_return)(trace, event);
    } else if (event->kind == CTF_SIGNAL) {
        add_signal(trace, event);
    } else if (event->kind == CTF_SWITCH) {
        add_switch(trace, event);
    } else if (event->kind == CTF_FORK && event->subject.tid && event->other.tid) {
        add_fork(trace, event);
    } else if (event->kind == CTF_EXEC && event->subject.tid) {
        add_exec(trace, event);
    } else if (event->kind == CTF_THREAD_EXIT && event->subject.tid) {
        add_thread_exit(trace, event);
    }
}

void ctf_trace_add(struct ctf_trace *trace, const struct ctf_event *event)
{
    switch (event->kind) {
    case CTF_BEGIN:
        trace->host = *event->name ? mem_strdup(event->name) : NULL;
        trace->kernel = *ctf_event_text(event) ? mem_strdup(ctf_event_text(event)) : NULL;
        break;
    case CTF_STATE:
        if (event->subject.tid)
            task_of(trace, trace->begin, &event->subject, event->other.pid);
        break;
    case CTF_LOST_EVENTS:
    case CTF_LOST_PACKETS:
    case CTF_LOSS_EDGE:
        add_loss(trace, event);
        break;
    default:
        add_timed(trace, event);
    }
}

static void send_loss_note(struct ctf_trace *trace)
{
    CLEANUP(buffer_deinit) struct buffer what = {0};
    if (trace->lost_events)
        buffer_printf(&what, "%" PRIu64 " events", trace->lost_events);
    if (trace->lost_packets)
        buffer_printf(&what, "%s%" PRIu64 " packets", what.length ? " and " : "",
                      trace->lost_packets);
    tasks_send_note(&trace->tasks, "lost-events", trace->lost_events ? trace->lost_events : 1,
                    "%s: the tracer lost %s; no entry is paired with a return across the loss",
                    trace->name, what.length ? buffer_string(&what) : "events");
}

struct error *ctf_trace_finish(struct ctf_trace *trace)
{
    if (!trace->started)
        start(trace, 0);
    if (trace->losses)
        send_loss_note(trace);
    if (!trace->syscall_events)
        tasks_send_note(&trace->tasks, "no-syscalls", 1,
                        "%s: the trace has no syscall events; record them with: lttng enable-event "
                        "--kernel --syscall --all",
                        trace->name);
    if (trace->threadless_events)
        tasks_send_note(
            &trace->tasks, "unknown-threads", trace->threadless_events,
            "%s: nothing says which thread made %" PRIu64 " of the syscall events, so "
            "they are unpaired, under thread 0; record with: lttng add-context --kernel "
            "-t pid -t tid -t ppid",
            trace->name, trace->threadless_events);
    return tasks_finish(&trace->tasks, trace->end);
}
