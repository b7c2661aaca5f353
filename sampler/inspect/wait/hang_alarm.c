#include "sampler/inspect/wait/hang_alarm.h"

#include "format/wait_chains.h"
#include "sampler/inspect/wait/observed_thread.h"

enum { SAMPLES_WITH_NO_PAUSE = 10 };

static int64_t time_unchanged(const struct observed_thread *seen, int64_t now)
{
    const struct graph_thread *thread = &seen->thread;
    const struct wait_record *wait = &thread->finding.wait;
    if (seen->stopped_since)
        return now - seen->stopped_since;
    if (seen->spinning.since)
        return now - seen->spinning.since;
    if (!thread->blocked || !thread->examined)
        return 0;
    if (wait->unanswered && wait->silent)
        return wait->silent + (thread->moved ? 0 : now - thread->looked);
    /* Short of a deadlock, a lock is only known to have stayed put until the last look. */
    bool may_have_moved = wait_kind_is_lock(wait->kind) && !thread->deadlocked;
    return (may_have_moved ? thread->looked : now) - wait->since;
}

static pid_t parent_of(struct observed_thread *seen)
{
    struct thread_stat stat;
    if (!seen->parent && target_read_stat(seen->thread.process->target, seen->thread.tid, &stat))
        seen->parent = stat.parent;
    return seen->parent;
}

static struct thread_facts facts_of(const struct wait_graph *graph,
                                    const struct symptom_watch *symptoms,
                                    struct observed_thread *seen, int64_t limit, int64_t now)
{
    const struct graph_thread *thread = &seen->thread;
    const struct symptom_record *symptom =
        symptom_watch_find(symptoms, thread->process->pid, thread->tid);
    if (symptom && symptom->time - symptom->since < limit)
        symptom = NULL;
    int64_t still = time_unchanged(seen, now);
    if (symptom && !thread->blocked)
        still = symptom->time - symptom->since;
    return (struct thread_facts){
        .pid = thread->process->pid,
        .tid = thread->tid,
        .parent = HASH_COUNT(graph->processes) > 1 ? parent_of(seen) : 0,
        .state = thread->state,
        .wait = thread->blocked && thread->examined ? &thread->finding.wait : NULL,
        .symptom = symptom,
        .still = still,
        .stuck = still >= limit,
        .working = thread->running_samples > 0,
        .never_paused = thread->running_samples > SAMPLES_WITH_NO_PAUSE,
        .spins = seen->spinning.since,
        .spin_repeats = seen->spinning.since && spin_watch_judge(seen->spin) == SPIN_REPEATING,
        .in_knot = thread->deadlocked,
        .internal = seen->internal,
    };
}

/* The user has said how long a lock may be held, so what its holder does makes no difference. */
static bool is_sure_enough(const struct hang_settings *settings, const struct thread_facts *facts,
                           const struct thread_judgement *judged)
{
    return judged->certainty != CERTAINTY_SUSPECTED || settings->suspected ||
           (facts->wait && wait_kind_is_lock(facts->wait->kind));
}

bool hang_alarm_is_due(const struct wait_graph *graph, const struct symptom_watch *symptoms,
                       const struct hang_settings *settings, int64_t now)
{
    CLEANUP(wait_chains_deinit) struct wait_chains chains = {0};
    for (const struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        if (!thread_state_is_dead(thread->state))
            ARRAY_PUSH(&chains.facts,
                       facts_of(graph, symptoms, observed(thread), settings->until_hang, now));
    }
    wait_chains_judge(&chains);
    for (size_t i = 0; i < chains.facts.count; i++) {
        const struct thread_facts *facts = &chains.facts.items[i];
        const struct thread_judgement *judged = &chains.judged[i];
        if ((!facts->stuck && !judged->by_symptom) || !verdict_is_hang(judged->verdict) ||
            !is_sure_enough(settings, facts, judged) ||
            observed(wait_graph_find_thread(graph, facts->tid))->related)
            continue;
        /* A long wait for a child is no older a hang than the child's own. */
        bool inherited = judged->dependence < DEPENDENCE_WEAK && judged->next != NO_THREAD;
        if (!inherited || (chains.facts.items[judged->next].stuck &&
                           (judged->root == NO_THREAD || chains.facts.items[judged->root].stuck)))
            return true;
    }
    return false;
}
