#include "sampler/record/roster.h"

static void destroy_process(struct roster_process *process)
{
    runtime_destroy(process->runtime);
    space_destroy(process->space);
    target_destroy(process->handle);
    free(process->introduction);
    free(process);
}

static void destroy_thread(struct roster_thread *thread)
{
    free(thread->introduction);
    free(thread->stopped_registers);
    if (thread->retried_wait)
        snapshot_destroy(thread->retried_wait);
    free(thread);
}

void roster_deinit(struct roster *roster)
{
    HASH_DESTROY_ALL(roster->processes, destroy_process);
    HASH_DESTROY_ALL(roster->threads, destroy_thread);
}

struct roster_process *roster_find_process(struct roster *roster, pid_t pid)
{
    struct roster_process *process;
    HASH_FIND_INT(roster->processes, &pid, process);
    return process;
}

void roster_add_process(struct roster *roster, const struct roster_process *entry)
{
    struct roster_process *process = mem_copy(entry, sizeof *entry);
    HASH_ADD_INT(roster->processes, pid, process);
}

void roster_remove_process(struct roster *roster, struct roster_process *process)
{
    HASH_DEL(roster->processes, process);
    destroy_process(process);
}

struct roster_thread *roster_find_thread(struct roster *roster, pid_t tid)
{
    struct roster_thread *thread;
    HASH_FIND_INT(roster->threads, &tid, thread);
    return thread;
}

void roster_set_thread(struct roster *roster, pid_t pid, pid_t tid, char *introduction)
{
    struct roster_thread *thread = roster_find_thread(roster, tid);
    if (!thread) {
        thread = mem_zalloc(1, sizeof *thread);
        thread->tid = tid;
        HASH_ADD_INT(roster->threads, tid, thread);
    }
    free(thread->introduction);
    thread->pid = pid;
    thread->introduction = introduction;
}

void roster_remove_thread(struct roster *roster, pid_t tid)
{
    struct roster_thread *thread = roster_find_thread(roster, tid);
    if (!thread)
        return;
    struct roster_process *process = roster_find_process(roster, thread->pid);
    if (process)
        runtime_thread_gone(process->runtime, tid);
    HASH_DEL(roster->threads, thread);
    destroy_thread(thread);
}

bool roster_has_unsampled_thread(const struct roster *roster)
{
    const struct roster_thread *thread = roster->threads;
    while (thread && thread->has_sample)
        thread = thread->hh.next;
    return thread != NULL;
}

void roster_introduce(struct roster *roster, struct buffer *out)
{
    for (struct roster_process *process = roster->processes; process; process = process->hh.next) {
        buffer_append_string(out, process->introduction);
        space_forget_sent(process->space);
        runtime_forget_sent(process->runtime);
    }
    for (struct roster_thread *thread = roster->threads, *next; thread; thread = next) {
        next = thread->hh.next;
        if (roster_find_process(roster, thread->pid))
            buffer_append_string(out, thread->introduction);
        else
            roster_remove_thread(roster, thread->tid);
    }
}
