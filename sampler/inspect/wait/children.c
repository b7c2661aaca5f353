/* Waits for a child: to end, or after vfork to call exec. */
#include "sampler/inspect/wait/inquiry.h"

#include <sys/wait.h>

enum { ANY_CHILD = 0, ID_IS_PIDFD = 3 };

/* By the id that the waiter sees. A wait for a group is taken as one for any child. */
static pid_t named_child(const struct wait_call *call)
{
    if (call->shape == SHAPE_WAITID)
        return (uint32_t)call->arguments[0] == P_PID ? (pid_t)call->arguments[1] : ANY_CHILD;
    return (pid_t)call->arguments[0] > 0 ? (pid_t)call->arguments[0] : ANY_CHILD;
}

static void add_from_children(const struct inquiry *inquiry, pid_t inner)
{
    const struct target *process = inquiry->target;
    CLEANUP_ARRAY struct id_array tids = {0};
    CLEANUP_ARRAY struct id_array children = {0};
    target_list_threads(process, &tids);
    ARRAY_FOR_EACH(tid, &tids)
        inquiry->host->list_children(process, *tid, &children);
    /* Another thread could start a new child, whose end would do as well. */
    inquiry->finding->only_holders = inner != ANY_CHILD || tids.count == 1;
    ARRAY_FOR_EACH(child, &children) {
        struct thread_status status;
        bool is_read = inner != ANY_CHILD && inquiry->host->read_status_of(*child, &status);
        bool may_be_it = is_read && status.inner_pid == INNER_ID_UNKNOWN;
        inquiry->finding->only_holders &= !may_be_it;
        if (inner == ANY_CHILD || may_be_it || (is_read && status.inner_pid == inner))
            inquiry_add_process(inquiry, *child);
    }
}

/* Whether the wait is a hang depends on its one child, which Yama or hidepid may keep from us. */
static void note_unread_child(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    struct thread_stat stat;
    if (!finding->holders.count && inquiry->host->unlisted_processes() == UNSEEN_HIDDEN)
        finding_note_unseen(finding, UNSEEN_HIDDEN);
    if (finding->holders.count != 1)
        return;
    DESTROY(target) struct target *child = inquiry->host->open_process(finding->holders.items[0]);
    if (!child && inquiry->host->read_stat_of(finding->holders.items[0], &stat) &&
        !thread_state_is_dead(stat.state))
        finding_note_unseen(finding, UNSEEN_UNREADABLE);
}

void inquire_child(const struct inquiry *inquiry)
{
    const struct wait_call *call = inquiry->call;
    struct finding *finding = inquiry->finding;
    finding->wait.kind = WAIT_CHILD;
    if (!inquiry_sees_host(inquiry))
        return;
    finding->may_change = finding->only_holders = true;
    pid_t inner = named_child(call), child = ANY_CHILD;
    if (call->shape == SHAPE_WAITID && (uint32_t)call->arguments[0] == ID_IS_PIDFD)
        child = inquiry->host->process_of_pidfd(inquiry->target, (int32_t)call->arguments[1]);
    else if (!inquiry_in_own_namespace(inquiry))
        child = inner;
    if (child == ANY_CHILD)
        add_from_children(inquiry, inner);
    else
        inquiry_add_process(inquiry, child);
    note_unread_child(inquiry);
}

/* A clone that sleeps while a child of that very thread shares its memory is a vfork. */
void inquire_vfork(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    CLEANUP_ARRAY struct id_array children = {0};
    if (inquiry_sees_host(inquiry))
        inquiry->host->list_children(inquiry->target, inquiry->tid, &children);
    if (!children.count)
        return;
    pid_t youngest = children.items[children.count - 1];
    enum answer shared = inquiry->host->share_address_space(inquiry->tid, youngest);
    if (shared == ANSWER_NO)
        return;
    finding->wait.kind = WAIT_VFORK;
    finding->only_holders = shared == ANSWER_YES;
    inquiry_add_process(inquiry, youngest);
}
