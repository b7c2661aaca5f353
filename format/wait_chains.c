/* Each thread is judged alone, then linked to one holder, and then settled from the end of its
 * chain backwards. */
#include "format/wait_chains.h"

#include "base/cleanup.h"
#include "base/intern.h"
#include "base/memory.h"
#include "format/wait_actors.h"

struct judge {
    struct wait_chains *chains;
    const struct thread_facts *facts;
    struct thread_judgement *judged;
    uint32_t count;
    struct actors threads, processes;
};

static void judge_deinit(struct judge *judge)
{
    actors_deinit(&judge->threads);
    actors_deinit(&judge->processes);
}

static const struct actor *find_holder(const struct judge *judge, const struct wait_record *wait,
                                       pid_t id)
{
    return actors_find(wait->holders_are_processes ? &judge->processes : &judge->threads, id);
}

static bool is_child(const struct judge *judge, const struct thread_facts *facts, pid_t holder)
{
    const struct actor *process = actors_find(&judge->processes, holder);
    return facts->wait->holders_are_processes && process && process->parent == facts->pid;
}

static enum dependence find_dependence(const struct judge *judge, const struct thread_facts *facts)
{
    const struct id_list *holders = &facts->wait->holders;
    enum dependence dependence =
        wait_dependence(facts->wait, facts->tid == facts->pid,
                        holders->count && is_child(judge, facts, holders->ids[holders->count - 1]));
    /* In a program that has ended, a long wait for an answer is no symptom. */
    return facts->ended && facts->wait->unanswered ? DEPENDENCE_PASSIVE : dependence;
}

/* The kernel's clock for a socket reaches back before the look, and past the thread's timeouts. */
static bool has_lasted(const struct thread_facts *facts)
{
    const struct wait_record *wait = facts->wait;
    if (!wait->unanswered || !wait->silent)
        return facts->stuck;
    /* A busy host's sockets are read a while before the end, but an answer would have woken it. */
    int64_t enough = facts->still >= STUCK_AFTER ? STUCK_AFTER / 2 : STUCK_AFTER;
    /* Buffers may still be filling after the thread has blocked. */
    return (wait->silent >= enough && !facts->working) ||
           (wait->access == ACCESS_WRITE && facts->stuck);
}

/* To have filled most of a short look says little of a wait, where other threads keep moving. */
static bool may_be_its_turn_soon(const struct thread_facts *facts, const struct actor *others)
{
    return others->restless && facts->still < STUCK_AFTER / 2 && !facts->is_instant &&
           !facts->in_knot && !facts->wait->unanswered && facts->wait->purpose != PURPOSE_FORSAKEN;
}

static enum certainty by_duration(const struct thread_facts *facts)
{
    return facts->still >= BEYOND_DOUBT_AFTER && !facts->wait->unanswered ? CERTAINTY_INFERRED
                                                                          : CERTAINTY_SUSPECTED;
}

static void conclude(struct thread_judgement *judged, enum verdict verdict,
                     enum certainty certainty)
{
    judged->verdict = verdict;
    judged->certainty = certainty;
}

/* A wait with no holder is a hang if nothing in its process is left to end it. */
static void judge_by_process(const struct judge *judge, const struct thread_facts *facts,
                             struct thread_judgement *judged)
{
    const struct wait_record *wait = facts->wait;
    const struct actor *process = actors_find(&judge->processes, facts->pid);
    judged->unwakeable = process->own && !process->wakeable && !facts->internal;
    /* Beside a runtime's threads, a wait that it did not explain may be one more of its own. */
    bool unexplained = process->has_internal && wait->purpose == PURPOSE_UNKNOWN && !wait->type &&
                       !thread_is_suspect(facts);
    if (wait->kind == WAIT_PIPE && wait->purpose == PURPOSE_RESULT && wait->unseen &&
        wait->holders.count == 1 && wait->holders.ids[0] == facts->pid && process->own == 1)
        conclude(judged, VERDICT_BLOCKED, CERTAINTY_SUSPECTED);
    if (wait->holders.count || facts->internal || unexplained)
        return;
    if (judged->unwakeable && (thread_is_suspect(facts) || !process->suspects))
        conclude(judged, VERDICT_BLOCKED,
                 wait->purpose == PURPOSE_WORK ? CERTAINTY_SUSPECTED : CERTAINTY_INFERRED);
    else if (process->wakeable == process->resting && wait_is_for_result(wait) && !wait->timed &&
             judged->verdict == VERDICT_IDLE)
        conclude(judged, VERDICT_BLOCKED, CERTAINTY_SUSPECTED);
}

static void judge_wait(const struct judge *judge, const struct thread_facts *facts,
                       struct thread_judgement *judged)
{
    const struct wait_record *wait = facts->wait;
    enum dependence dependence = find_dependence(judge, facts);
    bool too_soon = !wait->holders.count && dependence >= DEPENDENCE_WEAK &&
                    may_be_its_turn_soon(facts, actors_find(&judge->processes, facts->pid));
    if (too_soon || (!has_lasted(facts) && !facts->in_knot)) {
        if (dependence >= DEPENDENCE_WEAK || facts->state == 'D' || facts->working)
            judged->verdict = VERDICT_PROGRESS;
        return;
    }
    judged->in_knot = facts->in_knot;
    judged->dependence =
        facts->in_knot && dependence != DEPENDENCE_SHARED ? DEPENDENCE_STRONG : dependence;
    if (facts->state == 'D')
        conclude(judged, VERDICT_UNINTERRUPTIBLE, by_duration(facts));
    else if (wait->purpose == PURPOSE_FORSAKEN)
        conclude(judged, VERDICT_BLOCKED, CERTAINTY_INFERRED);
    else if (judged->dependence >= DEPENDENCE_WEAK)
        conclude(judged, VERDICT_BLOCKED, by_duration(facts));
    if (facts->state != 'D')
        judge_by_process(judge, facts, judged);
}

/* A callback or a request may yet end, unless it has taken long or waits for good. */
static void weigh_symptom(const struct thread_facts *facts, struct thread_judgement *judged)
{
    const struct symptom_record *symptom = facts->symptom;
    if (!symptom || (symptom->kind != SYMPTOM_FROZEN && verdict_is_hang(judged->verdict)))
        return;
    const struct wait_record *wait = facts->wait;
    bool is_sure = symptom->time - symptom->since >= BEYOND_DOUBT_AFTER ||
                   symptom->waited >= BEYOND_DOUBT_AFTER ||
                   (wait && facts->stuck && !wait->timed && !wait->holders.count);
    if (symptom->kind == SYMPTOM_FROZEN)
        conclude(judged, VERDICT_STOPPED, CERTAINTY_PROVED);
    else
        conclude(judged,
                 !wait && symptom->kind == SYMPTOM_LOOP ? VERDICT_SPINNING : VERDICT_BLOCKED,
                 is_sure ? CERTAINTY_INFERRED : CERTAINTY_SUSPECTED);
    judged->by_symptom = true;
    judged->dependence = symptom->kind == SYMPTOM_FROZEN ? DEPENDENCE_NONE : judged->dependence;
}

static void judge_alone(const struct judge *judge, uint32_t index)
{
    const struct thread_facts *facts = &judge->facts[index];
    struct thread_judgement *judged = &judge->judged[index];
    *judged = (struct thread_judgement){.verdict = VERDICT_IDLE,
                                        .certainty = CERTAINTY_INFERRED,
                                        .next = NO_THREAD,
                                        .root = NO_THREAD};
    if (facts->state == 'T' || (facts->state == 't' && facts->stuck))
        conclude(judged, VERDICT_STOPPED, CERTAINTY_PROVED);
    else if (facts->spins && (facts->spin_repeats || !facts->ended))
        conclude(judged, VERDICT_SPINNING,
                 facts->spin_repeats ? CERTAINTY_INFERRED : CERTAINTY_SUSPECTED);
    else if (!facts->wait)
        judged->verdict = facts->state == 't' || facts->working ? VERDICT_PROGRESS : VERDICT_IDLE;
    else if (facts->wait->gone_holder)
        conclude(judged, VERDICT_ABANDONED_LOCK,
                 facts->wait->holders_inferred ? CERTAINTY_INFERRED : CERTAINTY_PROVED);
    else if (facts->wait->kind == WAIT_MUTEX && facts->wait->purpose == PURPOSE_FORSAKEN)
        conclude(judged, VERDICT_ABANDONED_LOCK, CERTAINTY_INFERRED);
    else
        judge_wait(judge, facts, judged);
    weigh_symptom(facts, judged);

    struct actor *process = actors_find(&judge->processes, facts->pid);
    if (!facts->internal && (judge->facts[process->gravest].internal ||
                             judged->verdict < judge->judged[process->gravest].verdict))
        process->gravest = index;
}

/* Which holder the chain goes on to: another thread before itself, and then the gravest. */
static bool is_better_next(const struct judge *judge, uint32_t self, uint32_t holder)
{
    uint32_t next = judge->judged[self].next;
    return next == NO_THREAD || next == self ||
           (holder != self && judge->judged[holder].verdict < judge->judged[next].verdict);
}

static void link_to_holders(const struct judge *judge, uint32_t index)
{
    const struct wait_record *wait = judge->facts[index].wait;
    struct thread_judgement *judged = &judge->judged[index];
    size_t knotted = 0;
    for (size_t i = 0; i < wait->holders.count; i++) {
        const struct actor *holder = find_holder(judge, wait, wait->holders.ids[i]);
        knotted += holder && holder->all_in_knot;
    }
    judged->in_knot &= wait->needs_all_holders ? knotted > 0 : knotted == wait->holders.count;
    for (size_t i = 0; i < wait->holders.count; i++) {
        const struct actor *holder = find_holder(judge, wait, wait->holders.ids[i]);
        if (!holder ||
            (holder->gravest == index && wait->holders_are_processes && !judged->in_knot))
            continue;
        ARRAY_PUSH(&judged->holders, holder->gravest);
        if (judged->dependence != DEPENDENCE_NONE && (!judged->in_knot || holder->all_in_knot) &&
            is_better_next(judge, index, holder->gravest))
            judged->next = holder->gravest;
    }
}

/* With no holder to go on to, the first thread that waits for an object stands for it. */
static void root_holderless_waits(const struct judge *judge)
{
    CLEANUP(interner_deinit) struct interner objects = {0};
    CLEANUP_FREE uint32_t *firsts = mem_zalloc(judge->count + 1, sizeof *firsts);
    for (uint32_t i = 0; i < judge->count; i++) {
        struct thread_judgement *judged = &judge->judged[i];
        if (judged->next != NO_THREAD ||
            (judged->verdict != VERDICT_BLOCKED && judged->verdict != VERDICT_ABANDONED_LOCK))
            continue;
        const struct thread_facts *facts = &judge->facts[i];
        const struct wait_record *wait = facts->wait;
        if (judged->by_symptom) {
            judged->root = i;
            continue;
        }
        CLEANUP_FREE char *key =
            mem_format("%d %d %d %llx %s", facts->pid, facts->internal, wait->kind,
                       wait->object ? 0ULL : wait->address, wait->object ? wait->object : "");
        bool added;
        uint32_t object = intern(&objects, key, strlen(key), &added);
        if (added)
            firsts[object] = i;
        judged->root = firsts[object];
    }
}

static const struct actor *next_holder(const struct judge *judge, uint32_t index)
{
    const struct thread_facts *holder = &judge->facts[judge->judged[index].next];
    const struct wait_record *wait = judge->facts[index].wait;
    return find_holder(judge, wait, wait->holders_are_processes ? holder->pid : holder->tid);
}

/* Threads that only listen to each other are hung if one wants an answer and none can speak. */
static enum verdict judge_circle(const struct judge *judge, const uint32_t *members, size_t count)
{
    bool in_knot = true, sealed = true;
    enum dependence strongest = DEPENDENCE_NONE;
    for (size_t i = 0; i < count; i++) {
        const struct thread_judgement *judged = &judge->judged[members[i]];
        const struct actor *holder = next_holder(judge, members[i]);
        in_knot &= judged->in_knot;
        strongest = judged->by_symptom ? DEPENDENCE_STRONG : strongest;
        sealed &= !holder->moving && holder->wakeable <= 1;
        strongest = judged->dependence > strongest ? judged->dependence : strongest;
    }
    if (in_knot)
        return VERDICT_DEADLOCK;
    return strongest >= DEPENDENCE_WEAK || (strongest == DEPENDENCE_SHARED && sealed)
               ? VERDICT_BLOCKED
               : VERDICT_IDLE;
}

static void settle_circle(const struct judge *judge, const uint32_t *members, size_t count)
{
    enum verdict verdict = judge_circle(judge, members, count);
    bool recorded = verdict == VERDICT_DEADLOCK, only_unanswered = true;
    size_t lowest = 0;
    for (size_t i = 0; i < count; i++) {
        const struct wait_record *wait = judge->facts[members[i]].wait;
        recorded &= !wait->holders_inferred;
        only_unanswered &=
            wait->unanswered || judge->judged[members[i]].dependence < DEPENDENCE_WEAK;
        lowest = members[i] < members[lowest] ? i : lowest;
    }
    /* A peer that reads again may have put the request aside, to answer it when it can. */
    bool doubtful = false;
    for (size_t i = 0; i < count && only_unanswered && verdict == VERDICT_BLOCKED; i++)
        doubtful |= next_holder(judge, members[i])->moving > 0;

    struct hang_list cycle = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t index = members[(lowest + i) % count];
        struct thread_judgement *judged = &judge->judged[index];
        conclude(judged, verdict,
                 recorded   ? CERTAINTY_PROVED
                 : doubtful ? CERTAINTY_SUSPECTED
                            : CERTAINTY_INFERRED);
        if (verdict == VERDICT_DEADLOCK)
            ARRAY_PUSH(&cycle, index);
        else if (verdict == VERDICT_IDLE)
            judged->next = NO_THREAD;
        else
            judged->root = members[lowest];
    }
    if (cycle.count)
        ARRAY_PUSH(&judge->chains->cycles, cycle);
}

/* No output will come from it in any time that a person would wait. */
static bool reads_from_dormant_child(const struct judge *judge, uint32_t index)
{
    const int64_t longest_nap = 600 * NS_PER_SECOND;
    const struct thread_facts *holder = &judge->facts[judge->judged[index].next];
    const struct wait_record *rest = holder->wait;
    return judge->facts[index].wait->access == ACCESS_READ &&
           is_child(judge, &judge->facts[index], holder->pid) &&
           next_holder(judge, index)->own == 1 && rest && holder->stuck &&
           ((rest->kind == WAIT_SIGNAL && !rest->timed) ||
            (rest->kind == WAIT_SLEEP && rest->timeout > longest_nap));
}

/* A server that has not once gone back to its sockets. A child may just be working on its result.
 */
static bool reads_from_absorbed_peer(const struct judge *judge, uint32_t index)
{
    const struct thread_facts *facts = &judge->facts[index];
    const struct thread_facts *peer = &judge->facts[judge->judged[index].next];
    return facts->wait->has_queues && facts->still >= STUCK_AFTER && peer->never_paused &&
           peer->tid == peer->pid && peer->pid != facts->pid && !is_child(judge, facts, peer->pid);
}

/* A receipt looks like a request. The peer has then gone to sleep until its next message. */
static bool peer_may_answer_on_waking(const struct judge *judge, uint32_t index)
{
    const struct thread_facts *facts = &judge->facts[index];
    int64_t silent = facts->wait->silent ? facts->wait->silent : facts->still;
    int64_t nap = next_holder(judge, index)->nap;
    return facts->wait->unanswered && silent < nap + nap / 10;
}

static enum verdict inherit_verdict(const struct judge *judge, uint32_t index)
{
    const struct thread_facts *facts = &judge->facts[index];
    const struct thread_judgement *judged = &judge->judged[index];
    const struct thread_judgement *holder = &judge->judged[judged->next];
    bool at_work = holder->verdict == VERDICT_PROGRESS;
    if (judged->dependence >= DEPENDENCE_WEAK && !verdict_is_hang(holder->verdict) &&
        may_be_its_turn_soon(facts, next_holder(judge, index)))
        return VERDICT_PROGRESS;
    switch (judged->dependence) {
    case DEPENDENCE_PASSIVE:
        return holder->verdict <= VERDICT_BLOCKED && holder->certainty != CERTAINTY_SUSPECTED
                   ? VERDICT_BLOCKED
                   : VERDICT_IDLE;
    case DEPENDENCE_SHARED:
        if (verdict_is_hang(holder->verdict) || reads_from_dormant_child(judge, index) ||
            reads_from_absorbed_peer(judge, index))
            return VERDICT_BLOCKED;
        return at_work && is_child(judge, facts, judge->facts[judged->next].pid) ? VERDICT_PROGRESS
                                                                                 : VERDICT_IDLE;
    case DEPENDENCE_WEAK:
        if (!verdict_is_hang(holder->verdict) && peer_may_answer_on_waking(judge, index))
            return VERDICT_IDLE;
        return at_work && facts->still < BEYOND_DOUBT_AFTER &&
                       facts->wait->silent < BEYOND_DOUBT_AFTER
                   ? VERDICT_PROGRESS
                   : VERDICT_BLOCKED;
    default:
        return VERDICT_BLOCKED;
    }
}

/* For a thread that is blocked behind its holder. */
static enum certainty inherit_certainty(const struct judge *judge, uint32_t index)
{
    const struct thread_judgement *judged = &judge->judged[index];
    const struct thread_judgement *holder = &judge->judged[judged->next];
    bool is_hung = verdict_is_hang(holder->verdict);
    bool stays = is_hung ? holder->certainty != CERTAINTY_SUSPECTED
                         : !judged->awaits_mover && holder->verdict == VERDICT_IDLE &&
                               judged->dependence != DEPENDENCE_SHARED &&
                               !judge->facts[index].wait->unanswered;
    if (stays || (judged->verdict == VERDICT_BLOCKED && judged->certainty == CERTAINTY_INFERRED))
        return CERTAINTY_INFERRED;
    return CERTAINTY_SUSPECTED;
}

/* Its holder is already settled. */
static void settle_thread(const struct judge *judge, uint32_t index)
{
    struct thread_judgement *judged = &judge->judged[index];
    if (judged->next == NO_THREAD)
        return;
    const struct thread_judgement *holder = &judge->judged[judged->next];
    judged->awaits_mover = next_holder(judge, index)->moving ||
                           (holder->awaits_mover && holder->dependence >= DEPENDENCE_SHARED);
    /* A parent that cannot be woken after vfork stays as it is, whatever its child does. */
    if (judged->verdict != VERDICT_UNINTERRUPTIBLE || holder->verdict == VERDICT_DEADLOCK) {
        enum verdict verdict = inherit_verdict(judge, index);
        if (judged->by_symptom && !verdict_is_hang(verdict)) {
            judged->next = NO_THREAD;
            judged->root = index;
            return;
        }
        judged->by_symptom = false;
        conclude(judged, verdict, inherit_certainty(judge, index));
    }
    if (judged->verdict == VERDICT_BLOCKED)
        judged->root = holder->root == NO_THREAD ? judged->next : holder->root;
    else if (judged->verdict == VERDICT_IDLE && judged->dependence != DEPENDENCE_SHARED)
        judged->next = NO_THREAD;
}

static void settle_chains(const struct judge *judge)
{
    CLEANUP_FREE bool *seen = mem_zalloc(judge->count + 1, sizeof *seen);
    CLEANUP_ARRAY struct hang_list path = {0};
    for (uint32_t start = 0; start < judge->count; start++) {
        uint32_t index = start;
        for (path.count = 0; index != NO_THREAD && !seen[index];
             index = judge->judged[index].next) {
            seen[index] = true;
            ARRAY_PUSH(&path, index);
        }
        size_t tail = path.count;
        for (size_t i = 0; i < path.count; i++)
            tail = path.items[i] == index ? i : tail;
        if (tail < path.count)
            settle_circle(judge, path.items + tail, path.count - tail);
        while (tail--)
            settle_thread(judge, path.items[tail]);
    }
}

/* A runtime's own thread counts only where it is the cause: on the chain of another. */
static void excuse_internal_threads(const struct judge *judge)
{
    CLEANUP_FREE bool *counts = mem_zalloc(judge->count + 1, sizeof *counts);
    for (uint32_t start = 0; start < judge->count; start++) {
        enum verdict verdict = judge->judged[start].verdict;
        if (judge->facts[start].internal && !judge->facts[start].symptom &&
            verdict != VERDICT_DEADLOCK && verdict != VERDICT_STOPPED)
            continue;
        for (uint32_t i = start; i != NO_THREAD && !counts[i]; i = judge->judged[i].next)
            counts[i] = true;
    }
    for (uint32_t i = 0; i < judge->count; i++) {
        struct thread_judgement *judged = &judge->judged[i];
        if (counts[i])
            continue;
        judged->verdict = VERDICT_IDLE;
        judged->next = judged->root = NO_THREAD;
    }
}

void wait_chains_judge(struct wait_chains *chains)
{
    chains->judged = mem_zalloc(chains->facts.count + 1, sizeof *chains->judged);
    CLEANUP(judge_deinit)
    struct judge judge = {.chains = chains,
                          .facts = chains->facts.items,
                          .judged = chains->judged,
                          .count = (uint32_t)chains->facts.count};
    for (uint32_t i = 0; i < judge.count; i++) {
        actors_add(&judge.threads, judge.facts[i].tid, &judge.facts[i], i, true);
        /* A runtime's timers and workers do nothing for the program. */
        actors_add(&judge.processes, judge.facts[i].pid, &judge.facts[i], i,
                   !judge.facts[i].internal);
    }
    for (uint32_t i = 0; i < judge.count; i++)
        judge_alone(&judge, i);
    for (uint32_t i = 0; i < judge.count; i++) {
        if (judge.facts[i].wait)
            link_to_holders(&judge, i);
    }
    root_holderless_waits(&judge);
    settle_chains(&judge);
    excuse_internal_threads(&judge);
    for (uint32_t i = 0; i < judge.count; i++) {
        if (judge.facts[i].is_instant && chains->judged[i].verdict == VERDICT_BLOCKED)
            chains->judged[i].certainty = CERTAINTY_SUSPECTED;
    }
}

void wait_chains_deinit(struct wait_chains *chains)
{
    for (size_t i = 0; chains->judged && i < chains->facts.count; i++)
        ARRAY_DEINIT(&chains->judged[i].holders);
    ARRAY_FOR_EACH(cycle, &chains->cycles)
        ARRAY_DEINIT(cycle);
    ARRAY_DEINIT(&chains->cycles);
    ARRAY_DEINIT(&chains->facts);
    free(chains->judged);
}
