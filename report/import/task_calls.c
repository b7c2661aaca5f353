#include "report/import/tasks.h"

#include <string.h>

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
    struct open_call *call = &task->call;
    *call = (struct open_call){.open = true,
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
    struct open_call *call = &task->call;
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
