#include "report/import/exec_filter.h"

#include "base/hash.h"
#include "base/intern.h"
#include "base/text.h"

enum { PROGRAMS_SHOWN = 12 };

struct followed_process {
    pid_t pid;
    bool kept;
    int64_t kept_since;
    size_t thread_count;
    UT_hash_handle hh;
};

struct followed_thread {
    pid_t tid;
    struct followed_process *process;
    UT_hash_handle hh;
};

struct exec_filter {
    const char *name;
    struct record_sink sink, next;
    struct followed_process *processes; /* all that are alive, kept or not */
    struct followed_thread *threads;
    bool matched;
    struct interner programs; /* the first few others */
};

static struct followed_process *find_process(const struct exec_filter *filter, pid_t pid)
{
    struct followed_process *process;
    HASH_FIND_INT(filter->processes, &pid, process);
    return process;
}

static struct followed_process *follow_process(struct exec_filter *filter, pid_t pid)
{
    struct followed_process *process = find_process(filter, pid);
    if (!process) {
        process = mem_zalloc(1, sizeof *process);
        process->pid = pid;
        HASH_ADD_INT(filter->processes, pid, process);
    }
    return process;
}

static struct followed_thread *find_thread(const struct exec_filter *filter, pid_t tid)
{
    struct followed_thread *thread;
    HASH_FIND_INT(filter->threads, &tid, thread);
    return thread;
}

static void forget_thread(struct exec_filter *filter, struct followed_thread *thread)
{
    struct followed_process *process = thread->process;
    HASH_DEL(filter->threads, thread);
    free(thread);
    if (--process->thread_count == 0) {
        HASH_DEL(filter->processes, process);
        free(process);
    }
}

/* Returns whether the thread is kept. */
static bool follow_thread(struct exec_filter *filter, pid_t pid, pid_t tid)
{
    struct followed_thread *thread = find_thread(filter, tid);
    if (thread && thread->process->pid == pid)
        return thread->process->kept;
    if (thread)
        forget_thread(filter, thread);
    thread = mem_zalloc(1, sizeof *thread);
    thread->tid = tid;
    thread->process = follow_process(filter, pid);
    thread->process->thread_count++;
    HASH_ADD_INT(filter->threads, tid, thread);
    return thread->process->kept;
}

static bool process_is_kept(const struct exec_filter *filter, pid_t pid)
{
    const struct followed_process *process = find_process(filter, pid);
    return process && process->kept;
}

static bool thread_is_kept(const struct exec_filter *filter, pid_t tid)
{
    const struct followed_thread *thread = find_thread(filter, tid);
    return thread && thread->process->kept;
}

static void keep(struct followed_process *process, int64_t time)
{
    if (!process->kept)
        process->kept_since = time;
    process->kept = true;
}

static bool follow_program(struct exec_filter *filter, pid_t pid, int64_t time, const char *path)
{
    struct followed_process *process = follow_process(filter, pid);
    const char *name = text_base_name(path ? path : "");
    if (strcmp(name, filter->name) == 0) {
        keep(process, time);
        filter->matched = true;
    } else if (*name && filter->programs.entries.count <= PROGRAMS_SHOWN) {
        intern_string(&filter->programs, name);
    }
    return process->kept;
}

/* Sampling, and a trace with contexts, show a child without the clone that made it. */
static bool follow_process_record(struct exec_filter *filter, const struct process_record *record)
{
    const struct followed_process *parent = find_process(filter, record->parent);
    if (!find_process(filter, record->pid) && parent && parent->kept &&
        record->time >= parent->kept_since)
        keep(follow_process(filter, record->pid), record->time);
    return follow_program(filter, record->pid, record->time, record->executable);
}

static bool follow_spawn(struct exec_filter *filter, const struct spawn_record *spawn)
{
    bool kept = follow_thread(filter, spawn->pid, spawn->tid);
    follow_thread(filter, spawn->child_pid, spawn->child_tid);
    if (spawn->child_pid == spawn->pid)
        return kept;
    struct followed_process *child = follow_process(filter, spawn->child_pid);
    /* The child may have run, and matched, before its parent's clone returned. */
    if (child->kept_since < spawn->time)
        child->kept = false;
    if (kept)
        keep(child, spawn->time);
    return kept;
}

static bool follow_exit(struct exec_filter *filter, pid_t tid)
{
    bool kept = thread_is_kept(filter, tid);
    struct followed_thread *thread = find_thread(filter, tid);
    if (thread)
        forget_thread(filter, thread);
    return kept;
}

static bool follow_exec(struct exec_filter *filter, const struct exec_record *exec)
{
    follow_thread(filter, exec->pid, exec->pid);
    if (exec->former_tid != exec->pid)
        follow_exit(filter, exec->former_tid);
    return follow_program(filter, exec->pid, exec->time, exec->path);
}

static void forget_all(struct exec_filter *filter)
{
    HASH_DESTROY_ALL(filter->threads, free);
    HASH_DESTROY_ALL(filter->processes, free);
}

static bool follow(struct exec_filter *filter, const struct record *record)
{
    switch (record->kind) {
    case RECORD_HEADER:
        forget_all(filter);
        return true;
    case RECORD_PROCESS:
        return follow_process_record(filter, &record->process);
    case RECORD_THREAD:
        return follow_thread(filter, record->thread.pid, record->thread.tid);
    case RECORD_EXEC:
        return follow_exec(filter, &record->exec);
    case RECORD_SPAWN:
        return follow_spawn(filter, &record->spawn);
    case RECORD_EXIT:
        return follow_exit(filter, record->exit.tid);
    case RECORD_MAPPING:
        return process_is_kept(filter, record->mapping.pid);
    case RECORD_UNMAP:
        return process_is_kept(filter, record->unmap.pid);
    case RECORD_SAMPLE:
        return thread_is_kept(filter, record->sample.tid);
    case RECORD_WAKE:
        return thread_is_kept(filter, record->wake.tid);
    case RECORD_SYSCALL:
        return follow_thread(filter, record->syscall.pid, record->syscall.tid);
    case RECORD_SYSCALL_STACK:
        return follow_thread(filter, record->syscall_stack.pid, record->syscall_stack.tid);
    case RECORD_SYSCALL_FRAME:
        return follow_thread(filter, record->syscall_frame.pid, record->syscall_frame.tid);
    case RECORD_SIGNAL:
        return follow_thread(filter, record->signal.pid, record->signal.tid);
    case RECORD_CALL:
        return follow_thread(filter, record->call.pid, record->call.tid);
    default:
        return true;
    }
}

static struct error *accept_record(void *context, const struct record *record)
{
    struct exec_filter *filter = context;
    return follow(filter, record) ? filter->next.accept(filter->next.context, record) : NULL;
}

struct exec_filter *exec_filter_create(const char *name, const struct record_sink *next)
{
    struct exec_filter *filter = mem_zalloc(1, sizeof *filter);
    filter->name = text_base_name(name);
    filter->sink = (struct record_sink){accept_record, filter};
    filter->next = *next;
    return filter;
}

void exec_filter_destroy(struct exec_filter *filter)
{
    forget_all(filter);
    interner_deinit(&filter->programs);
    free(filter);
}

const struct record_sink *exec_filter_sink(struct exec_filter *filter)
{
    return &filter->sink;
}

struct error *exec_filter_finish(struct exec_filter *filter)
{
    if (filter->matched)
        return NULL;
    if (!filter->programs.entries.count)
        return error_create("--exec %s: the input shows no exec of any program", filter->name);
    CLEANUP(buffer_deinit) struct buffer names = {0};
    for (size_t i = 0; i < filter->programs.entries.count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "",
                      i < PROGRAMS_SHOWN ? (const char *)filter->programs.entries.items[i].bytes
                                         : "...");
    return error_create("--exec %s: the input shows no exec of that program, only of %s",
                        filter->name, buffer_string(&names));
}
