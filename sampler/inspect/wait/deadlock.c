/* A wait may be ended by any one of its holders, and a process acts through any of its threads. So
 * a cycle is not enough: a deadlock is a knot, a set of threads whose every way out lies within it.
 */
#include "sampler/inspect/wait/graph.h"

static void leave_knot(struct graph_thread *thread)
{
    thread->process->free_threads += thread->in_knot;
    thread->in_knot = false;
}

static bool holder_can_act(const struct wait_graph *graph, const struct wait_record *wait, pid_t id)
{
    if (wait->holders_are_processes) {
        const struct graph_process *process = wait_graph_find_process(graph, id);
        return !process || process->free_threads;
    }
    const struct graph_thread *holder = wait_graph_find_thread(graph, id);
    return !holder || !holder->in_knot;
}

static bool has_way_out(const struct wait_graph *graph, const struct graph_thread *thread)
{
    const struct finding *finding = &thread->finding;
    if (!finding->only_holders || thread->moved)
        return true;
    size_t able = 0;
    ARRAY_FOR_EACH(id, &finding->holders)
        able += holder_can_act(graph, &finding->wait, *id);
    return finding->wait.needs_all_holders ? able == finding->holders.count : able > 0;
}

/* Returns whether what is left has a thread that is not yet known to be deadlocked. */
static bool drop_threads_with_way_out(struct wait_graph *graph)
{
    CLEANUP_ARRAY ARRAY(struct graph_thread *) members = {0};
    for (struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        if (thread->in_knot)
            ARRAY_PUSH(&members, thread);
    }
    /* Each pass turns the order round, so that a long chain comes undone in one of two passes. */
    bool has_news = false;
    for (size_t before = SIZE_MAX; members.count != before;) {
        before = members.count;
        CLEANUP_FREE struct graph_thread **order =
            mem_zalloc(before + 1, sizeof(struct graph_thread *));
        for (size_t i = 0; i < before; i++)
            order[i] = members.items[before - 1 - i];
        members.count = 0;
        has_news = false;
        for (size_t i = 0; i < before; i++) {
            if (has_way_out(graph, order[i])) {
                leave_knot(order[i]);
                continue;
            }
            ARRAY_PUSH(&members, order[i]);
            has_news |= !order[i]->deadlocked;
        }
    }
    return has_news;
}

static bool find_knot(struct wait_graph *graph)
{
    for (struct graph_process *process = graph->processes; process; process = process->hh.next)
        process->free_threads = 0;
    for (struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        thread->in_knot = thread->blocked && thread->examined && !thread->finding.wait.timed &&
                          thread->finding.only_holders;
        thread->process->free_threads += !thread->in_knot && thread->state != 'Z';
    }
    return drop_threads_with_way_out(graph);
}

/* A thread that has had no sample yet could be the one that acts. */
static void count_unseen_threads(const struct wait_graph *graph, struct graph_process *process)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    size_t members = 0;
    if (!target_list_threads(process->target, &tids))
        process->free_threads++;
    ARRAY_FOR_EACH(tid, &tids) {
        const struct graph_thread *thread = wait_graph_find_thread(graph, *tid);
        struct thread_stat stat;
        if (thread && thread->in_knot)
            members++;
        else if (!target_read_stat(process->target, *tid, &stat) || stat.state != 'Z')
            process->free_threads++;
    }
    process->free_threads += !members;
}

/* Each thread's sample has a mark from before any edge is read here, and all the marks are read
 * again after the last edge. */
static bool prove_knot(struct wait_graph *graph)
{
    graph->host_cache.needed = graph->host_cache.wanted = clock_unix();
    for (struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        if (thread->in_knot)
            wait_graph_examine(graph, thread);
    }
    for (struct graph_process *process = graph->processes; process; process = process->hh.next) {
        if (!process->free_threads)
            count_unseen_threads(graph, process);
    }
    for (struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        if (thread->in_knot && !graph_thread_is_unmoved(thread))
            leave_knot(thread);
    }
    return drop_threads_with_way_out(graph);
}

static void write_knot(struct wait_graph *graph)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    for (struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        if (thread->in_knot)
            ARRAY_PUSH(&tids, thread->tid);
        thread->deadlocked = thread->in_knot;
    }
    struct record record = {.kind = RECORD_DEADLOCK,
                            .deadlock = {clock_unix(), {tids.items, tids.count}}};
    graph->sink.accept(graph->sink.context, &record);
}

enum deadlock_search wait_graph_search_deadlock(struct wait_graph *graph)
{
    if (!graph->changed)
        return DEADLOCK_NOTHING_NEW;
    graph->changed = false;
    bool has_news = find_knot(graph);
    for (struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next)
        thread->deadlocked &= thread->in_knot;
    if (!has_news)
        return DEADLOCK_NOTHING_NEW;
    if (!prove_knot(graph)) {
        graph->changed = true;
        return DEADLOCK_NOT_PROVED;
    }
    write_knot(graph);
    return DEADLOCK_PROVED;
}
