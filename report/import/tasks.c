#include "report/import/tasks.h"

#include "base/clock.h"
#include "base/text.h"

#include <string.h>
#include <utlist.h>

void tasks_send(struct tasks *tasks, const struct record *record)
{
    if (!tasks->error)
        tasks->error = tasks->sink->accept(tasks->sink->context, record);
}

void tasks_send_note(struct tasks *tasks, const char *topic, uint64_t count, const char *format,
                     ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP_FREE char *text = mem_vformat(format, arguments);
    va_end(arguments);
    tasks_send(tasks, &(struct record){.kind = RECORD_NOTE,
                                       .note = {.topic = topic, .count = count, .text = text}});
}

struct task *tasks_find(const struct tasks *tasks, pid_t tid)
{
    struct task *task;
    HASH_FIND_INT(tasks->by_tid, &tid, task);
    return task;
}

static struct task_group *find_group(const struct tasks *tasks, pid_t pid)
{
    struct task_group *group;
    HASH_FIND_INT(tasks->by_pid, &pid, group);
    return group;
}

static void join_group(struct tasks *tasks, struct task *task, pid_t pid)
{
    struct task_group *group = find_group(tasks, pid);
    if (!group) {
        group = mem_zalloc(1, sizeof *group);
        group->pid = pid;
        group->start = task->start;
        HASH_ADD_INT(tasks->by_pid, pid, group);
    }
    task->group = group;
    DL_APPEND(group->members, task);
}

static void leave_group(struct tasks *tasks, struct task *task)
{
    struct task_group *group = TAKE(task->group);
    DL_DELETE(group->members, task);
    if (!group->members) {
        HASH_DEL(tasks->by_pid, group);
        free(group);
    }
}

static void destroy_task(struct task *task)
{
    buffer_deinit(&task->call.name);
    buffer_deinit(&task->call.arguments);
    buffer_deinit(&task->call.path);
    free(task);
}

void tasks_deinit(struct tasks *tasks)
{
    HASH_DESTROY_ALL(tasks->by_tid, destroy_task);
    HASH_DESTROY_ALL(tasks->by_pid, free);
    error_destroy(TAKE(tasks->error));
}

struct task *tasks_add(struct tasks *tasks, int64_t time, pid_t tid, pid_t pid, pid_t parent)
{
    struct task *task = mem_zalloc(1, sizeof *task);
    task->tid = tid;
    task->pid_guessed = pid == 0;
    task->start = task->last_seen = time;
    HASH_ADD_INT(tasks->by_tid, tid, task);
    join_group(tasks, task, pid ? pid : tid);
    if (!task->group->parent)
        task->group->parent = parent;
    return task;
}

static void send_process(struct tasks *tasks, const struct task *task, struct process_record record)
{
    const struct task *leader = tasks_find(tasks, task->group->pid);
    const char *name = leader ? leader->name : task->name;
    record.pid = task->group->pid;
    record.parent = task->group->parent;
    record.name = *name ? name : NULL;
    task->group->announced = true;
    tasks_send(tasks, &(struct record){.kind = RECORD_PROCESS, .process = record});
}

void tasks_announce(struct tasks *tasks, struct task *task, int64_t time)
{
    task->last_seen = time > task->last_seen ? time : task->last_seen;
    if (task->announced)
        return;
    if (!task->group->announced)
        send_process(tasks, task, (struct process_record){.time = task->group->start});
    task->announced = true;
    struct thread_record thread = {.time = time,
                                   .pid = task->group->pid,
                                   .tid = task->tid,
                                   .name = *task->name ? task->name : NULL};
    tasks_send(tasks, &(struct record){.kind = RECORD_THREAD, .thread = thread});
}

void tasks_rename(struct tasks *tasks, struct task *task, const char *name)
{
    if (strncmp(task->name, name, TASK_NAME_SIZE - 1) == 0)
        return;
    snprintf(task->name, sizeof task->name, "%s", name);
    if (task->announced) {
        task->announced = false;
        tasks_announce(tasks, task, task->last_seen);
    }
}

static void send_exit(struct tasks *tasks, const struct task *task, int64_t time, int status)
{
    struct exit_record exit = {time, task->group->pid, task->tid, status >= 0,
                               status >= 0 ? status : 0};
    if (task->announced)
        tasks_send(tasks, &(struct record){.kind = RECORD_EXIT, .exit = exit});
}

void tasks_move(struct tasks *tasks, struct task *task, pid_t pid)
{
    task->pid_guessed = false;
    if (task->group->pid == pid)
        return;
    send_exit(tasks, task, task->last_seen, -1);
    leave_group(tasks, task);
    join_group(tasks, task, pid);
    task->announced = false;
}

void tasks_end(struct tasks *tasks, int64_t time, struct task *task, int status)
{
    tasks_abandon_call(tasks, task, time);
    send_exit(tasks, task, time, status);
    leave_group(tasks, task);
    HASH_DEL(tasks->by_tid, task);
    destroy_task(task);
}

/* It ended at its exit call, or at its last record. */
static void end_unseen(struct tasks *tasks, struct task *task)
{
    const struct task_group *group = task->group;
    bool killed = !task->exiting && group->exiting && group->exit_time > task->last_seen;
    tasks_end(tasks, killed ? group->exit_time : task->last_seen, task, -1);
}

static void end_group_unseen(struct tasks *tasks, pid_t pid)
{
    for (struct task_group *group; (group = find_group(tasks, pid));)
        end_unseen(tasks, group->members);
}

bool task_id_is_reused(const struct task *task, int64_t time)
{
    /* Other threads may start a call or two before exit_group has ended them. */
    return task->exiting || (task->group->exiting && time - task->group->exit_time > NS_PER_SECOND);
}

void tasks_free_id(struct tasks *tasks, struct task *task)
{
    if (task->tid == task->group->pid)
        end_group_unseen(tasks, task->tid);
    else
        end_unseen(tasks, task);
}

struct task *tasks_spawn(struct tasks *tasks, int64_t time, struct task *parent, pid_t child,
                         bool is_thread)
{
    pid_t pid = is_thread ? parent->group->pid : child;
    if (child == parent->tid || child == parent->group->pid)
        return parent;
    struct task *task = tasks_find(tasks, child);
    bool ran_first = task && task->start >= time;
    if (ran_first) {
        tasks_move(tasks, task, pid);
    } else {
        if (task)
            end_unseen(tasks, task);
        end_group_unseen(tasks, child);
        task = tasks_add(tasks, time, child, pid, 0);
    }
    if (!is_thread)
        task->group->parent = parent->group->pid;
    if (!*task->name)
        memcpy(task->name, parent->name, sizeof task->name);
    parent->call.child = child;
    tasks_announce(tasks, parent, time);
    struct spawn_record spawn = {time, parent->group->pid, parent->tid, pid, child};
    tasks_send(tasks, &(struct record){.kind = RECORD_SPAWN, .spawn = spawn});
    tasks_announce(tasks, task, time);
    return task;
}

struct task *tasks_take_over(struct tasks *tasks, int64_t time, struct task *task, pid_t leader)
{
    if (task->tid == leader)
        return task;
    struct task *new_leader = tasks_find(tasks, leader);
    if (!new_leader)
        new_leader = tasks_add(tasks, time, leader, leader, 0);
    tasks_abandon_call(tasks, new_leader, time);
    tasks_announce(tasks, new_leader, time);
    struct pending_syscall spare = new_leader->call;
    new_leader->call = task->call;
    new_leader->exiting = false;
    task->call = spare;
    tasks_end(tasks, time, task, -1);
    return new_leader;
}

void tasks_exec(struct tasks *tasks, int64_t time, struct task *task, const char *path,
                const char *command_line)
{
    struct task *member, *following;
    DL_FOREACH_SAFE(task->group->members, member, following)
    {
        if (member != task)
            tasks_end(tasks, time, member, -1);
    }
    task->call.exec_sent = true;
    task->pid_guessed = false;
    snprintf(task->name, sizeof task->name, "%s", text_base_name(path));
    struct exec_record exec = {time, task->group->pid, task->tid, path};
    tasks_send(tasks, &(struct record){.kind = RECORD_EXEC, .exec = exec});
    send_process(
        tasks, task,
        (struct process_record){.time = time, .executable = path, .command_line = command_line});
    task->announced = false;
    tasks_announce(tasks, task, time);
}

struct error *tasks_finish(struct tasks *tasks, int64_t time)
{
    struct task *task, *following;
    HASH_ITER(hh, tasks->by_tid, task, following) {
        if (task->exiting || task->group->exiting)
            end_unseen(tasks, task);
        else
            tasks_abandon_call(tasks, task, time);
    }
    return TAKE(tasks->error);
}

bool syscall_spawns(const char *name)
{
    return strcmp(name, "clone") == 0 || strcmp(name, "clone3") == 0 || strcmp(name, "fork") == 0 ||
           strcmp(name, "vfork") == 0 || strcmp(name, "clone2") == 0;
}

bool syscall_execs(const char *name)
{
    return strcmp(name, "execve") == 0 || strcmp(name, "execveat") == 0;
}

void tasks_open_call(struct tasks *tasks, struct task *task, int64_t time, const char *name,
                     const char *arguments)
{
    tasks_abandon_call(tasks, task, task->last_seen);
    struct pending_syscall *call = &task->call;
    *call = (struct pending_syscall){.open = true,
                                     .spawns = syscall_spawns(name),
                                     .time = time,
                                     .name = call->name,
                                     .arguments = call->arguments,
                                     .path = call->path};
    call->name.length = call->arguments.length = call->path.length = 0;
    buffer_append_string(&call->name, name);
    buffer_append_string(&call->arguments, arguments);
    tasks->open_spawns += call->spawns;
    task->last_seen = time > task->last_seen ? time : task->last_seen;
}

void tasks_close_call(struct tasks *tasks, struct task *task, struct syscall_record outcome)
{
    struct pending_syscall *call = &task->call;
    call->open = false;
    tasks->open_spawns -= call->spawns;
    tasks_announce(tasks, task, call->time);
    if (outcome.duration > 0 && call->time + outcome.duration > task->last_seen)
        task->last_seen = call->time + outcome.duration;
    outcome.time = call->time;
    outcome.pid = task->group->pid;
    outcome.tid = task->tid;
    outcome.name = buffer_string(&call->name);
    outcome.arguments = buffer_string(&call->arguments);
    outcome.under_way = call->under_way;
    tasks_send(tasks, &(struct record){.kind = RECORD_SYSCALL, .syscall = outcome});
}

void tasks_abandon_call(struct tasks *tasks, struct task *task, int64_t time)
{
    if (!task->call.open)
        return;
    int64_t duration = time > task->call.time ? time - task->call.time : 0;
    tasks_close_call(tasks, task,
                     (struct syscall_record){.duration = tasks->untimed ? -1 : duration,
                                             .result = "?",
                                             .unfinished = true});
}

void tasks_note_exit_call(struct tasks *tasks, struct task *task)
{
    const char *name = buffer_string(&task->call.name);
    bool whole_group = strcmp(name, "exit_group") == 0;
    if (!whole_group && strcmp(name, "exit") != 0 && strcmp(name, "_exit") != 0)
        return;
    task->exiting = true;
    if (whole_group && !task->group->exiting) {
        task->group->exiting = true;
        task->group->exit_time = task->call.time;
    }
    tasks_abandon_call(tasks, task, task->call.time);
}
