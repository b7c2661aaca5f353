#include "report/import/strace/log.h"

#include "report/import/strace/details.h"

#include <inttypes.h>

enum { PID_LIMIT = 9999999, THREADS_SEARCHED = 64 };

void strace_log_deinit(struct strace_log *log)
{
    tasks_deinit(&log->tasks);
    buffer_deinit(&log->skipped_lines.examples);
    buffer_deinit(&log->name_text);
    buffer_deinit(&log->arguments);
    buffer_deinit(&log->result);
    buffer_deinit(&log->error);
}

static const char *as_string(struct buffer *buffer, struct text_span span)
{
    buffer->length = 0;
    if (span.length)
        buffer_append(buffer, span.start, span.length);
    return buffer_string(buffer);
}

pid_t strace_spawned_thread(const struct strace_line *line)
{
    char name[sizeof "clone3"] = "";
    if (line->ending != STRACE_RETURNED || line->value <= 0 || line->value > PID_LIMIT ||
        line->name.length >= sizeof name)
        return 0;
    memcpy(name, line->name.start, line->name.length);
    return syscall_spawns(name) ? (pid_t)line->value : 0;
}

static bool is_in_call(struct task *task, struct text_span name)
{
    return task->call.open && span_is(name, buffer_string(&task->call.name));
}

/* There should be just one, but with -qq no line says that a thread has gone. */
static struct task *only_thread(const struct strace_log *log, const struct strace_line *line)
{
    struct task *alive = NULL;
    int searched = 0;
    for (struct task *task = log->tasks.by_tid; task && searched++ < THREADS_SEARCHED;
         task = task->hh.next) {
        if (line->kind == STRACE_RESUMED && is_in_call(task, line->name))
            return task;
        if (!alive && !task->exiting && !task->group->exiting)
            alive = task;
    }
    if (alive || !log->tasks.by_tid)
        return alive;
    struct task *first = tasks_find(&log->tasks, log->first_tid);
    return first ? first : log->tasks.by_tid;
}

struct task *strace_log_thread(const struct strace_log *log, const struct strace_line *line)
{
    if (!line->prefix.tid)
        return only_thread(log, line);
    struct task *task = tasks_find(&log->tasks, line->prefix.tid);
    bool reused = task && line->kind == STRACE_CALL && task_id_is_reused(task, line->prefix.time);
    return reused ? NULL : task;
}

static struct task *add_thread(struct strace_log *log, const struct strace_line *line,
                               struct task *parent)
{
    struct tasks *tasks = &log->tasks;
    pid_t tid = line->prefix.tid ? line->prefix.tid : log->first_tid;
    if (parent)
        return tasks_spawn(tasks, parent->call.time, parent, tid, parent->call.makes_thread);
    struct task *task = tasks_find(tasks, tid);
    if (task)
        tasks_free_id(tasks, task);
    struct task *nameless = tasks_find(tasks, 0);
    if (nameless && tid == log->first_tid) {
        tasks_spawn(tasks, line->prefix.time, nameless, tid, false);
        return tasks_take_over(tasks, line->prefix.time, nameless, tid);
    }
    return tasks_add(tasks, line->prefix.time, tid, log->attached_pid, 0);
}

static void start(struct strace_log *log, const struct strace_prefix *prefix)
{
    static const enum time_base bases[] = {[STRACE_NO_CLOCK] = TIME_ORDER_ONLY,
                                           [STRACE_TIME_OF_DAY] = TIME_OF_DAY,
                                           [STRACE_UNIX_TIME] = TIME_UNIX,
                                           [STRACE_TIME_DELTA] = TIME_RELATIVE};
    log->started = true;
    log->clock = prefix->clock;
    log->tasks.untimed = !prefix->fractional;
    struct header_record header = {.version = FORMAT_VERSION,
                                   .tool = "strace",
                                   .time = prefix->time,
                                   .source = log->name,
                                   .time_base = bases[prefix->clock]};
    tasks_send(&log->tasks, &(struct record){.kind = RECORD_HEADER, .header = header});
}

/* What a call that succeeded tells about threads. */
static void apply_call(struct strace_log *log, struct task *task, const struct strace_line *line)
{
    struct tasks *tasks = &log->tasks;
    const char *name = buffer_string(&task->call.name);
    pid_t child = task->call.spawns ? strace_spawned_thread(line) : 0;
    if (child && child != task->call.child)
        tasks_spawn(tasks, task->call.time, task, child, task->call.makes_thread);
    else if (syscall_execs(name))
        strace_send_exec(tasks, task);
    else if (strcmp(name, "prctl") == 0)
        strace_apply_prctl(tasks, task);
    else if (task->pid_guessed && strcmp(name, "getpid") == 0 && line->value > 0 &&
             line->value <= PID_LIMIT && tasks_find(tasks, (pid_t)line->value))
        tasks_move(tasks, task, (pid_t)line->value);
}

static void close_call(struct strace_log *log, struct task *task, const struct strace_line *line)
{
    struct syscall_record outcome = {
        .duration = line->duration,
        .result = as_string(&log->result, line->result),
        .value = line->value,
        .error = line->error.length ? as_string(&log->error, line->error) : NULL};
    if (outcome.duration < 0 && line->kind == STRACE_RESUMED && !task->call.under_way &&
        !log->tasks.untimed && line->prefix.time >= task->call.time)
        outcome.duration = line->prefix.time - task->call.time;
    if (!outcome.error)
        apply_call(log, task, line);
    if (line->frames.length)
        strace_send_frames(&log->tasks, task, line->frames);
    tasks_close_call(&log->tasks, task, outcome);
}

static void open_call(struct strace_log *log, struct task *task, const struct strace_line *line)
{
    bool under_way = line->kind == STRACE_RESUMED;
    int64_t time = line->prefix.time;
    if (under_way && line->duration > 0 && !log->tasks.untimed && line->duration <= time)
        time -= line->duration;
    const char *arguments = as_string(&log->arguments, line->arguments);
    tasks_open_call(&log->tasks, task, time, as_string(&log->name_text, line->name), arguments);
    task->call.under_way = under_way;
    task->call.makes_thread = task->call.spawns && strace_clone_makes_thread(arguments);
}

static void add_call(struct strace_log *log, struct task *task, const struct strace_line *line)
{
    bool resumed = line->kind == STRACE_RESUMED;
    if (resumed && is_in_call(task, line->name))
        buffer_append(&task->call.arguments, line->arguments.start, line->arguments.length);
    else if (resumed && (task->exiting || span_is(line->name, "???")))
        return;
    else
        open_call(log, task, line);
    if (line->ending == STRACE_RETURNED) {
        close_call(log, task, line);
        return;
    }
    if (line->frames.length)
        strace_send_frames(&log->tasks, task, line->frames);
    tasks_note_exit_call(&log->tasks, task);
    if (resumed && line->ending == STRACE_NEVER_RETURNED)
        tasks_abandon_call(&log->tasks, task, line->prefix.time);
}

static void add_signal(struct strace_log *log, struct task *task, const struct strace_line *line)
{
    tasks_announce(&log->tasks, task, line->prefix.time);
    struct signal_record signal = {line->prefix.time, task->group->pid, task->tid,
                                   as_string(&log->name_text, line->name),
                                   as_string(&log->arguments, line->arguments)};
    tasks_send(&log->tasks, &(struct record){.kind = RECORD_SIGNAL, .signal = signal});
}

static void add_message(struct strace_log *log, const struct strace_line *line)
{
    struct task *task = tasks_find(&log->tasks, (pid_t)line->value);
    if (line->kind == STRACE_DETACHED && task)
        tasks_abandon_call(&log->tasks, task, log->end);
    else if (line->kind == STRACE_ATTACHED && !log->started)
        log->attached_pid = line->name.length && !log->attached_pid ? (pid_t)line->value : 0;
}

static void apply_command_name(struct strace_log *log, struct task *task, struct text_span name)
{
    log->name_text.length = 0;
    strace_unescape(name, TASK_NAME_SIZE, &log->name_text);
    tasks_rename(&log->tasks, task, buffer_string(&log->name_text));
}

void strace_log_add(struct strace_log *log, const struct strace_line *line, struct task *parent)
{
    if (line->kind == STRACE_ATTACHED || line->kind == STRACE_DETACHED) {
        add_message(log, line);
        return;
    }
    if (!log->started)
        start(log, &line->prefix);
    int64_t time = line->prefix.time;
    log->end = time > log->end ? time : log->end;
    struct task *task = strace_log_thread(log, line), *former;
    if (!task)
        task = add_thread(log, line, parent);
    if (line->prefix.command.length && line->kind != STRACE_RESUMED)
        apply_command_name(log, task, line->prefix.command);
    if (line->kind == STRACE_CALL || line->kind == STRACE_RESUMED) {
        add_call(log, task, line);
    } else if (line->kind == STRACE_SIGNAL) {
        add_signal(log, task, line);
    } else if (line->kind == STRACE_EXIT) {
        tasks_announce(&log->tasks, task, time);
        tasks_end(&log->tasks, time, task, (int)line->value);
    } else if (line->kind == STRACE_SUPERSEDED &&
               (former = tasks_find(&log->tasks, (pid_t)line->value))) {
        tasks_take_over(&log->tasks, time, former,
                        line->prefix.tid ? line->prefix.tid : former->group->pid);
    }
}

struct error *strace_log_finish(struct strace_log *log)
{
    struct tasks *tasks = &log->tasks;
    uint64_t count = log->skipped_lines.count;
    if (!log->started)
        return error_create("%s: no line of it is a syscall, a signal or an exit", log->name);
    if (count)
        tasks_send_note(tasks, "unparsed-lines", count, "%" PRIu64 " line%s not understood: %s",
                        count, count == 1 ? "" : "s", buffer_string(&log->skipped_lines.examples));
    return tasks_finish(tasks, log->end);
}
