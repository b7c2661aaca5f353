#include "report/analysis/hang_threads.h"

#include "format/pace.h"
#include "report/analysis/fleet.h"
#include "report/analysis/hang_runtime.h"
#include "report/analysis/hang_stack.h"

#include <inttypes.h>
#include <sys/param.h>

/* Threads that ended this close together ended with their process. */
#define LAST_MOMENT (250 * NS_PER_MS)
/* Breaks shorten a look no further, or a glimpse of a healthy wait would be most of it. */
#define SHORTEST_BROKEN_LOOK (500 * NS_PER_MS)

static bool has_sample(const struct profile_thread *thread)
{
    return thread->last.activity.stack != PROFILE_NONE && thread->last.activity.state != 'Z';
}

static bool is_current(const struct profile *profile, uint32_t thread)
{
    return has_sample(&profile->threads.items[thread]) &&
           !profile_process_of(profile, thread)->outdated;
}

/* A new array, by recording. Clocks differ between hosts, so each has its own times. */
static struct fleet_look *find_looks(const struct profile *profile, int64_t *last_seen)
{
    struct fleet_look *looks = mem_zalloc(profile->recordings.count + 1, sizeof *looks);
    for (size_t i = 0; i < profile->recordings.count; i++)
        looks[i].ended = true;
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct profile_thread *thread = &profile->threads.items[i];
        uint32_t recording = profile_process_of(profile, i)->recording;
        if (!has_sample(thread) || !thread->selected)
            continue;
        looks[recording].ended &= thread->exited;
        if (thread->last_seen > last_seen[recording])
            last_seen[recording] = thread->last_seen;
    }
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct profile_thread *thread = &profile->threads.items[i];
        struct fleet_look *look = &looks[profile_process_of(profile, i)->recording];
        look->is_judged |=
            is_current(profile, i) && thread->selected && (!thread->exited || look->ended);
    }
    for (size_t i = 0; i < profile->recordings.count; i++) {
        const struct profile_recording *recording = &profile->recordings.items[i];
        bool alone = profile->recordings.count == 1;
        looks[i].ended &= looks[i].is_judged && last_seen[i] > 0;
        looks[i].begin = alone ? profile->begin : recording->run_begin;
        looks[i].end = alone                            ? profile->end
                       : recording->end < recording->to ? recording->end
                                                        : recording->to;
        if (recording->last_round > recording->first_sample &&
            gap_is_break(looks[i].end - recording->last_round, recording->header.interval))
            looks[i].end = recording->last_round;
        looks[i].is_cut = recording->header.version && !recording->finished && !recording->replaced;
    }
    return looks;
}

static bool is_fleet(const struct profile *profile, size_t judged)
{
    return judged > 1 || profile_names_hosts(profile) || profile->expected || profile->unread.count;
}

/* Returns the looks, which a fleet then owns. Where a recording's targets have ended, the threads
 * that they had at the end stand in. */
static struct fleet_look *collect_threads(struct hang *hang, const struct profile *profile)
{
    static const struct core_record several_cores;
    CLEANUP_FREE int64_t *last_seen = mem_zalloc(profile->recordings.count + 1, sizeof *last_seen);
    struct fleet_look *looks = find_looks(profile, last_seen);
    size_t judged = 0, ended = 0, cores = 0;
    for (uint32_t i = 0; i < profile->recordings.count; i++) {
        hang->recording = looks[i].is_judged ? i : hang->recording;
        judged += looks[i].is_judged;
        ended += looks[i].ended;
        cores += looks[i].is_judged && profile->recordings.items[i].is_core;
    }
    hang->ended = judged && ended == judged;
    if (judged && cores == judged)
        hang->core =
            judged == 1 ? &profile->recordings.items[hang->recording].core : &several_cores;
    if (is_fleet(profile, judged)) {
        hang->fleet = fleet_create(profile, looks);
        hang->recording = PROFILE_NONE;
    }
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct profile_thread *thread = &profile->threads.items[i];
        uint32_t recording = profile_process_of(profile, i)->recording;
        if (is_current(profile, i) && (hang->fleet || recording == hang->recording) &&
            (!thread->exited ||
             (looks[recording].ended && last_seen[recording] - thread->last_seen < LAST_MOMENT)))
            ARRAY_PUSH(&hang->threads, (struct hang_thread){.thread = i});
    }
    return looks;
}

static bool is_of_core(const struct profile *profile, const struct hang_thread *thread)
{
    return profile->recordings.items[profile_process_of(profile, thread->thread)->recording]
        .is_core;
}

static const char *name_object(struct hang *hang, const struct profile *profile, uint32_t process,
                               const struct wait_record *wait)
{
    if (wait->object || !wait->address || wait->kind == WAIT_RUNTIME)
        return wait->object;
    const char *name = profile_data_name(profile, process, wait->address);
    char address[32];
    snprintf(address, sizeof address, "0x%" PRIx64, wait->address);
    return name ? name : arena_strdup(&hang->storage, address);
}

/* Such a lock records no owner, but a thread that was interrupted inside the library, and is now
 * stuck on that library's lock, holds it itself. */
static void recognise_library_lock(struct hang *hang, const struct profile *profile,
                                   struct hang_thread *thread)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    struct wait_record *wait = &thread->wait;
    if (wait->kind != WAIT_MUTEX && wait->kind != WAIT_FUTEX)
        return;
    thread->library_lock = library_lock_find(profile, sampled->last.activity.stack, thread->object);
    if (!thread->library_lock)
        return;
    wait->kind = WAIT_MUTEX;
    if (wait->holders.count || wait->gone_holder || wait->timed)
        return;
    thread->reentered =
        library_lock_reentry(thread->library_lock, profile, sampled->last.activity.stack);
    if (!thread->reentered)
        return;
    wait->holders = (struct id_list){arena_copy(&hang->storage, &sampled->tid, sizeof(pid_t)), 1};
    wait->holders_inferred = true;
}

static void describe_thread(struct hang *hang, const struct profile *profile,
                            const struct fleet_look *look, struct hang_thread *thread)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    const struct profile_last_sample *last = &sampled->last;
    char state = last->activity.state;
    int64_t end = sampled->exited ? sampled->last_seen : look->end;
    int64_t since = last->held ? last->time : last->same_since;
    /* One that keeps trying may be caught between two tries, and then has a record all the same. */
    thread->waits = state == 'R' ? sampled->wait != NULL : state != 'T' && state != 't';
    if (thread->waits && sampled->wait) {
        thread->wait = *sampled->wait;
        since = thread->wait.since ? thread->wait.since : since;
    } else if (state == 'R' && sampled->spin.since) {
        since = sampled->spin.since;
    } else if (last->woken) {
        since = end;
    }
    thread->still = end > since && since > 0 && !is_of_core(profile, thread) ? end - since : 0;
    const struct profile_process *process = profile_process_of(profile, thread->thread);
    if (!look->ended)
        thread->symptom = thread_symptom(&process->frozen, &sampled->loop, &process->backlog,
                                         sampled->tid == process->pid);
    if (thread->symptom == &sampled->loop && !thread->waits && end > sampled->loop.since)
        thread->still = end - sampled->loop.since;
    if (!thread->waits)
        return;
    hang_refine_wait(profile, &last->activity, &thread->wait);
    thread->object = name_object(hang, profile, sampled->process, &thread->wait);
    recognise_library_lock(hang, profile, thread);
}

static bool is_stuck(const struct profile *profile, const struct fleet_look *times,
                     const struct hang_thread *thread)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    const struct profile_process *process = profile_process_of(profile, thread->thread);
    const struct profile_recording *recording = &profile->recordings.items[process->recording];
    /* Nothing was seen before the first sample, however long psample took to get there. */
    int64_t begin = times->begin == recording->begin && recording->first_sample > times->begin
                        ? recording->first_sample
                        : times->begin;
    int64_t look = times->end - begin, seen = times->end - sampled->first_seen;
    if (look > SHORTEST_BROKEN_LOOK)
        look = MAX(look - recording->unwatched, SHORTEST_BROKEN_LOOK);
    if (seen < look && (seen > look / 3 * 2 || process->related))
        look = seen;
    return wait_is_stuck(thread->still, look);
}

/* A timer that wakes an idle thread can be caught once. */
static bool is_working(const struct profile_thread *sampled, int64_t still)
{
    enum { LEAST_SAMPLES = 2, SHORT_LOOK = 4, LEAST_SHARE = 20 };
    uint64_t samples = sampled->running + sampled->blocked;
    if (activity_is_running(&sampled->last.activity))
        return sampled->running >= LEAST_SAMPLES || samples < SHORT_LOOK;
    return still < STUCK_AFTER && sampled->running >= LEAST_SAMPLES &&
           sampled->running >= samples / LEAST_SHARE;
}

/* Such a file has no spin records. */
static bool is_classic(const struct profile *profile, const struct hang_thread *thread)
{
    return !profile->recordings.items[profile_process_of(profile, thread->thread)->recording]
                .header.version;
}

/* By process: whether it has tasks, or threads that come and go too fast to be in the list. */
static bool *find_hidden_peers(const struct profile *profile, const struct fleet_look *looks)
{
    bool *hidden = mem_zalloc(profile->processes.count + 1, sizeof *hidden);
    for (size_t i = 0; i < profile->processes.count; i++)
        hidden[i] = hang_runtime_schedules_tasks(&profile->processes.items[i]);
    ARRAY_FOR_EACH(thread, &profile->threads) {
        const struct fleet_look *look = &looks[profile->processes.items[thread->process].recording];
        bool unsampled = thread->last.activity.stack == PROFILE_NONE;
        hidden[thread->process] |=
            !thread->internal &&
            (thread->exited ? !look->ended && look->end - thread->last_seen < STUCK_AFTER
                            : unsampled);
    }
    /* A runtime that is still starting has not yet said which threads are its own, and a process
     * that was taken up late may not have shown them all. */
    ARRAY_FOR_EACH(thread, &profile->threads) {
        const struct profile_process *process = &profile->processes.items[thread->process];
        hidden[thread->process] |=
            process->related &&
            (thread->internal ||
             looks[process->recording].end - thread->first_seen < STUCK_AFTER / 2);
    }
    return hidden;
}

static struct thread_facts facts_of(const struct hang *hang, const struct profile *profile,
                                    const struct fleet_look *look, const struct hang_thread *thread)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    const struct profile_process *process = profile_process_of(profile, thread->thread);
    /* Most of a look is no time at all, where a file was cut near its start. */
    bool stuck = is_of_core(profile, thread) ||
                 (hang->fleet && look->is_cut ? thread->still >= STUCK_AFTER
                                              : is_stuck(profile, look, thread));
    bool runs = activity_is_running(&sampled->last.activity);
    return (struct thread_facts){
        .pid = process->pid,
        .tid = sampled->tid,
        .parent = process->parent,
        .state = sampled->last.activity.state,
        .wait = thread->waits ? &thread->wait : NULL,
        .symptom = thread->symptom,
        .wait_is_guessed = !thread->wait.time,
        .still = thread->still,
        .stuck = stuck,
        .working = is_working(sampled, thread->still),
        .never_paused = runs && sampled->last.time - sampled->last.same_since >= STUCK_AFTER / 2,
        .spins = runs && (sampled->spin.since ||
                          (is_classic(profile, thread) && thread->still >= STUCK_AFTER)),
        .spin_repeats = sampled->spin.repeats,
        .in_knot = (sampled->deadlocked && sampled->wait) || (thread->reentered && stuck),
        .is_instant = is_of_core(profile, thread),
        .ended = look->ended,
        .internal = sampled->internal,
    };
}

static void collect_facts(struct hang *hang, const struct profile *profile,
                          struct wait_chains *chains)
{
    struct fleet_look *looks = collect_threads(hang, profile);
    CLEANUP_FREE bool *hidden_peers = find_hidden_peers(profile, looks);
    *chains = (struct wait_chains){0};
    ARRAY_FOR_EACH(thread, &hang->threads) {
        const struct fleet_look *look =
            &looks[profile_process_of(profile, thread->thread)->recording];
        describe_thread(hang, profile, look, thread);
        struct thread_facts facts = facts_of(hang, profile, look, thread);
        facts.has_hidden_peers = hidden_peers[profile->threads.items[thread->thread].process];
        ARRAY_PUSH(&chains->facts, facts);
    }
    if (!hang->fleet)
        free(looks);
}

_Static_assert(NO_THREAD == PROFILE_NONE, "indexes are taken over as they are");

void hang_judge_threads(struct hang *hang, const struct profile *profile)
{
    CLEANUP(wait_chains_deinit) struct wait_chains chains;
    collect_facts(hang, profile, &chains);
    if (hang->fleet) {
        fleet_excuse_libraries(hang, profile, &chains);
        fleet_join_facts(hang, profile, &chains);
    }
    wait_chains_judge(&chains);
    for (size_t i = 0; i < hang->threads.count; i++) {
        struct hang_thread *thread = &hang->threads.items[i];
        struct thread_judgement *judged = &chains.judged[i];
        thread->verdict = judged->verdict;
        thread->certainty = judged->certainty;
        thread->shares_fate = judged->dependence == DEPENDENCE_SHARED;
        thread->by_symptom = judged->by_symptom;
        thread->unwakeable = judged->unwakeable;
        thread->next = judged->next;
        thread->root = judged->root;
        thread->holders = judged->holders;
        judged->holders = (struct hang_list){0};
    }
    hang->cycles = chains.cycles;
    chains.cycles = (hang_cycles){0};
    if (hang->fleet)
        fleet_judge_jobs(hang, profile);
}

void hang_release_threads(struct hang *hang)
{
    ARRAY_FOR_EACH(thread, &hang->threads)
        ARRAY_DEINIT(&thread->holders);
    ARRAY_FOR_EACH(cycle, &hang->cycles)
        ARRAY_DEINIT(cycle);
    ARRAY_DEINIT(&hang->threads);
    ARRAY_DEINIT(&hang->cycles);
    fleet_destroy(hang->fleet);
}
