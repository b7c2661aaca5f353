#include "sampler/inspect/wait/dump_length.h"

#include "format/wait_rules.h"
#include "sampler/inspect/wait/observed_thread.h"

#define MOVEMENT_SHOWS_IN (100 * NS_PER_MS)
#define WORK_SHOWS_IN (300 * NS_PER_MS)

enum { SAMPLES_OF_A_STOP = 4, SAMPLES_OF_WORK = 24, SAMPLES_OF_A_LOOK = 64 };

bool wait_is_suspicious(const struct graph_thread *thread)
{
    const struct wait_record *wait = &thread->finding.wait;
    bool is_main = wait->tid == wait->pid;
    /* Any of several children may turn out to be hung, and they are sampled only later. */
    if (thread->state == 'D' || (is_main && wait->kind == WAIT_CHILD))
        return true;
    if (wait->unanswered)
        return wait->silent < STUCK_AFTER;
    return (wait->purpose == PURPOSE_UNKNOWN && graph_thread_wants_lock(thread)) ||
           wait_dependence(wait, is_main, false) >= DEPENDENCE_WEAK;
}

/* Among a few samples, one interrupt makes a spin look like work. */
static bool is_seen_to_work(const struct observed_thread *seen)
{
    return seen->samples >= SAMPLES_OF_WORK && spin_watch_judge(seen->spin) == SPIN_WORKING;
}

/* Whether a verdict on the thread depends on how long it goes on like this. */
static bool is_undecided(const struct graph_thread *thread, int64_t now, int64_t look)
{
    const struct observed_thread *seen = observed(thread);
    if (seen->internal)
        return false;
    /* With no syscall file, a stop shows its wait, and only a later look that it stays there. */
    if (thread->blocked && !thread->mark.run_count && thread->call.pc)
        return true;
    if (seen->samples > 1 && look < MOVEMENT_SHOWS_IN)
        return true;
    /* A thread that was stopped for its registers needs a processor to get back into its wait. */
    if (seen->samples <= SAMPLES_OF_A_STOP &&
        (thread->running_samples || (thread->blocked && !thread->examined)))
        return true;
    /* One that sleeps between tries of a lock was caught waking up. */
    if (thread->running_samples && thread->trying_since && thread->may_want_lock &&
        thread->call.timed)
        return wait_may_get_stuck(now - thread->trying_since, look);
    if (thread->running_samples && !seen->spin)
        return false;
    if (thread->running_samples)
        return !seen->spinning.since && (look < WORK_SHOWS_IN || !is_seen_to_work(seen));
    if (!thread->blocked)
        return false;

    if (!thread->examined)
        return thread->may_want_lock && thread->call.timed &&
               wait_may_get_stuck(now - thread->trying_since, look);
    /* A process that a target waits for joins the look late, so its wait only seems young. */
    bool joined_late = seen->related && seen->samples <= SAMPLES_OF_A_STOP;
    return wait_is_suspicious(thread) && !seen->awaits_psample &&
           (joined_late || wait_may_get_stuck(now - thread->finding.wait.since, look));
}

/* Then they are hung, unless a signal handler wakes one from time to time. */
static bool all_wait_for_each_other(const struct wait_graph *graph,
                                    const struct graph_process *process)
{
    bool any = false;
    for (const struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        const struct wait_record *wait = &thread->finding.wait;
        if (thread->process != process || observed(thread)->internal || thread->state == 'Z')
            continue;
        if (!thread->blocked || !thread->examined || wait->timed || wait->timer_may_end ||
            !wait_is_within_process(wait))
            return false;
        any |= wait->purpose != PURPOSE_WORK;
    }
    return any;
}

/* On a crowded machine, a running thread's samples come slowly. */
bool dump_lacks_samples(const struct wait_graph *graph)
{
    for (const struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        const struct observed_thread *seen = observed(thread);
        if (seen->spin && !seen->internal && !seen->related && !seen->spinning.since &&
            seen->samples < SAMPLES_OF_A_LOOK && !is_seen_to_work(seen))
            return true;
    }
    return false;
}

bool dump_has_proof(const struct wait_graph *graph)
{
    for (const struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        if (thread->deadlocked || (thread->examined && thread->finding.wait.gone_holder))
            return true;
    }
    return false;
}

bool dump_is_undecided(const struct wait_graph *graph, int64_t now, int64_t look)
{
    for (const struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        if (is_undecided(thread, now, look))
            return true;
    }
    for (const struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        bool is_main = thread->tid == thread->process->pid;
        if (is_main && (thread->state == 'Z' || wait_is_within_process(&thread->finding.wait)) &&
            all_wait_for_each_other(graph, thread->process))
            return true;
    }
    return false;
}
