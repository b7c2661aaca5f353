/* A wait may be ended by any one of its holders, and a process acts through any of its threads. So
 * a cycle is not enough: a deadlock is a knot, a set of threads whose every way out lies within it.
 */
#include "sampler/inspect/wait/waiter.h"

#define RETRY_AFTER (20 * NS_PER_MS)
enum { REST_PER_COST = 50 };

static void leave_knot(struct waiter *waiter)
{
    waiter->process->free_threads += waiter->in_knot;
    waiter->in_knot = false;
}

static bool has_way_out(const struct wait_observer *observer, const struct waiter *waiter)
{
    const struct finding *finding = &waiter->finding;
    if (!finding->only_holders || waiter->moved)
        return true;
    ARRAY_FOR_EACH(id, &finding->holders) {
        if (finding->holders_are_processes) {
            const struct waiting_process *process = waiting_process_find(observer, *id);
            if (!process || process->free_threads)
                return true;
        } else {
            const struct waiter *holder = waiter_find(observer, *id);
            if (!holder || !holder->in_knot)
                return true;
        }
    }
    return false;
}

/* Returns whether what is left has a thread that is not yet known to be deadlocked. */
static bool tighten_knot(struct wait_observer *observer)
{
    CLEANUP_ARRAY ARRAY(struct waiter *) members = {0};
    for (struct waiter *waiter = observer->waiters; waiter; waiter = waiter->hh.next) {
        if (waiter->in_knot)
            ARRAY_PUSH(&members, waiter);
    }
    /* Each pass turns the order round, so that a long chain comes undone in one of two passes. */
    bool has_news = false;
    for (size_t before = SIZE_MAX; members.count != before;) {
        before = members.count;
        CLEANUP_FREE struct waiter **order = mem_zalloc(before + 1, sizeof(struct waiter *));
        for (size_t i = 0; i < before; i++)
            order[i] = members.items[before - 1 - i];
        members.count = 0;
        has_news = false;
        for (size_t i = 0; i < before; i++) {
            if (has_way_out(observer, order[i])) {
                leave_knot(order[i]);
                continue;
            }
            ARRAY_PUSH(&members, order[i]);
            has_news |= !order[i]->deadlocked;
        }
    }
    return has_news;
}

static bool find_knot(struct wait_observer *observer)
{
    for (struct waiting_process *process = observer->processes; process; process = process->hh.next)
        process->free_threads = 0;
    for (struct waiter *waiter = observer->waiters; waiter; waiter = waiter->hh.next) {
        waiter->in_knot = waiter->blocked && waiter->examined && !waiter->call.timed &&
                          waiter->finding.only_holders;
        waiter->process->free_threads += !waiter->in_knot && waiter->state != 'Z';
    }
    return tighten_knot(observer);
}

/* A thread that has had no sample yet could be the one that acts. */
static void count_unseen_threads(const struct wait_observer *observer,
                                 struct waiting_process *process)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    size_t members = 0;
    if (!target_list_threads(process->target, &tids))
        process->free_threads++;
    ARRAY_FOR_EACH(tid, &tids) {
        const struct waiter *waiter = waiter_find(observer, *tid);
        struct thread_stat stat;
        if (waiter && waiter->in_knot)
            members++;
        else if (!target_read_stat(process->target, *tid, &stat) || stat.state != 'Z')
            process->free_threads++;
    }
    process->free_threads += !members;
}

/* Each thread's sample has a mark from before any edge is read here, and all the marks are read
 * again after the last edge. */
static bool prove_knot(struct wait_observer *observer)
{
    observer->survey.needed = observer->survey.wanted = clock_unix();
    for (struct waiter *waiter = observer->waiters; waiter; waiter = waiter->hh.next) {
        if (waiter->in_knot)
            waiter_examine(observer, waiter);
    }
    for (struct waiting_process *process = observer->processes; process;
         process = process->hh.next) {
        if (!process->free_threads)
            count_unseen_threads(observer, process);
    }
    for (struct waiter *waiter = observer->waiters; waiter; waiter = waiter->hh.next) {
        if (waiter->in_knot && !waiter_is_unmoved(waiter))
            leave_knot(waiter);
    }
    return tighten_knot(observer);
}

static void write_knot(struct wait_observer *observer)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    for (struct waiter *waiter = observer->waiters; waiter; waiter = waiter->hh.next) {
        if (waiter->in_knot)
            ARRAY_PUSH(&tids, waiter->tid);
        waiter->deadlocked = waiter->in_knot;
    }
    struct record record = {.kind = RECORD_DEADLOCK,
                            .deadlock = {clock_unix(), {tids.items, tids.count}}};
    observer->host.sink.accept(observer->host.sink.context, &record);
}

void deadlock_search(struct wait_observer *observer)
{
    if (!observer->graph_changed || observer->now < observer->next_proof)
        return;
    observer->graph_changed = false;
    bool has_news = find_knot(observer);
    for (struct waiter *waiter = observer->waiters; waiter; waiter = waiter->hh.next)
        waiter->deadlocked &= waiter->in_knot;
    if (!has_news)
        return;
    int64_t start = clock_unix();
    if (prove_knot(observer)) {
        write_knot(observer);
        return;
    }
    observer->graph_changed = true;
    int64_t rest = observer->host.settings->hang.dump ? 0 : (clock_unix() - start) * REST_PER_COST;
    observer->next_proof = start + RETRY_AFTER + rest;
}
