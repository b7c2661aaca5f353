/* What the process around a wait adds to it: its signals, and what became of its children. */
#include "sampler/inspect/wait/inquiry.h"

#include <signal.h>

enum { FIRST_OWN_DESCRIPTOR = 3, GENERATIONS_SEARCHED = 16 };

/* The kernel blocks a signal while its handler runs. With a wider mask, which one is not known. */
static int32_t signal_being_handled(const struct inquiry *inquiry)
{
    uint64_t caught, blocked;
    if (!inquiry->host->read_caught_signals(inquiry->target, &caught) ||
        !inquiry->host->read_blocked_signals(inquiry->target, inquiry->tid, &blocked))
        return 0;
    return __builtin_popcountll(caught & blocked) == 1 ? __builtin_ctzll(caught & blocked) + 1 : 0;
}

/* To post a semaphore is the one way in which a handler may wake a thread. */
static bool timer_may_post(const struct inquiry *inquiry)
{
    uint64_t caught;
    return inquiry->host->has_timers(inquiry->target) ||
           (inquiry->host->read_caught_signals(inquiry->target, &caught) &&
            caught >> (SIGALRM - 1) & 1);
}

static bool is_descendant(const struct host_view *host, struct thread_stat stat, pid_t ancestor)
{
    for (int generation = 0; generation < GENERATIONS_SEARCHED; generation++) {
        if (stat.parent == ancestor)
            return true;
        if (stat.parent <= 1 || !host->read_stat_of(stat.parent, &stat))
            return false;
    }
    return true;
}

static pid_t find_exited_child(const struct inquiry *inquiry)
{
    CLEANUP_ARRAY struct id_array children = {0};
    inquiry->host->list_children(inquiry->target, inquiry->tid, &children);
    ARRAY_FOR_EACH(child, &children) {
        struct thread_stat stat;
        if (inquiry->host->read_stat_of(*child, &stat) && stat.state == 'Z')
            return *child;
    }
    return 0;
}

/* A command that starts a daemon leaves it the pipe of its output. The reader has then not yet
 * collected the command, and every writer is younger than the reader and no longer of its family.
 */
static void notice_inherited_pipe(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    struct thread_stat own, writer;
    pid_t exited = find_exited_child(inquiry);
    if (!exited || !target_read_stat(inquiry->target, inquiry->target->pid, &own))
        return;
    ARRAY_FOR_EACH(holder, &finding->holders) {
        if (*holder == inquiry->target->pid || !inquiry->host->read_stat_of(*holder, &writer) ||
            writer.start_ticks < own.start_ticks ||
            is_descendant(inquiry->host, writer, inquiry->target->pid))
            return;
    }
    finding->wait.purpose = PURPOSE_FORSAKEN;
    buffer_printf(&finding->detail,
                  "its child %d has exited, but a process that was left behind keeps the pipe open",
                  exited);
}

void inquire_circumstances(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    struct wait_record *wait = &finding->wait;
    /* A runtime may have explained it. */
    wait->unread &= wait->kind == WAIT_FUTEX && wait->purpose == PURPOSE_UNKNOWN;
    if (finding->detail.length)
        return;
    if (wait->unread)
        libc_explain_too_new(inquiry_libc(inquiry), &finding->detail);
    if (!inquiry->host)
        return;
    bool is_plain_futex = wait->kind == WAIT_FUTEX || wait->kind == WAIT_MUTEX;
    if (is_plain_futex && inquiry->call->in_handler)
        wait->handled_signal = signal_being_handled(inquiry);
    else if (wait->kind == WAIT_SEMAPHORE && wait->purpose == PURPOSE_UNKNOWN &&
             inquiry->tid == inquiry->target->pid)
        wait->timer_may_end = timer_may_post(inquiry);
    else if (finding->holders.count && wait->access == ACCESS_READ && !wait->has_queues &&
             wait->has_fd && wait->fd >= FIRST_OWN_DESCRIPTOR &&
             buffer_string(&finding->object)[0] != '/')
        notice_inherited_pipe(inquiry);
}
