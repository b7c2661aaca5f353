/* A rank that waits for others runs, and a healthy one may be in the same call at every sample. So
 * a job is judged by what all its ranks do, and by whether messages pass between them. */
#include "report/analysis/fleet.h"

#include "report/analysis/fleet_places.h"
#include "report/analysis/hang_stack.h"
#include "report/common/settings.h"
#include "report/model/communication.h"

#define SHORTEST_STAY (200 * NS_PER_MS)

enum { FEWEST_RUNNING_SAMPLES = 4 };

/* What was seen of the ways that one process's messages take. */
struct channels {
    uint32_t job;   /* PROFILE_NONE for a process with no rank */
    int64_t silent; /* all its connections to other ranks; INT64_MAX with none */
    int64_t silent_to_unknown;
    bool is_unseen;
};

/* Nothing of the program is outside the library's frames. */
static bool is_helper(const struct profile *profile, uint32_t index)
{
    const struct profile_thread *thread = &profile->threads.items[index];
    uint32_t stack = thread->last.activity.stack;
    if (thread->tid == profile_process_of(profile, index)->pid ||
        profile->stacks.items[stack].end != STACK_WHOLE)
        return false;
    struct communication_call call = communication_call_find(profile, stack);
    for (uint32_t depth = call.depth + 1;
         call.name && depth < profile->stacks.items[stack].frame_count; depth++) {
        if (!hang_is_library_frame(profile, profile_stack_frame(profile, stack, depth)))
            return false;
    }
    return call.name;
}

void fleet_excuse_libraries(struct hang *hang, const struct profile *profile,
                            struct wait_chains *chains)
{
    for (size_t i = 0; i < hang->threads.count; i++) {
        struct hang_thread *thread = &hang->threads.items[i];
        struct thread_facts *facts = &chains->facts.items[i];
        if (is_helper(profile, thread->thread)) {
            hang->fleet->is_helper[thread->thread] = facts->internal = true;
            thread->wait.purpose = PURPOSE_WORK;
            thread->wait.unanswered = false;
            thread->symptom = facts->symptom =
                facts->symptom && facts->symptom->kind == SYMPTOM_FROZEN ? facts->symptom : NULL;
        }
        /* The library's loop is how a rank waits, and one tight loop is how it computes. */
        facts->spins &= !profile->threads.items[thread->thread].call.samples &&
                        (!profile_process_of(profile, thread->thread)->launch.launcher ||
                         facts->spin_repeats || facts->still >= BEYOND_DOUBT_AFTER);
    }
}

static struct channels *find_jobs(struct fleet *fleet, const struct profile *profile)
{
    struct channels *channels = mem_zalloc(profile->processes.count + 1, sizeof *channels);
    CLEANUP(interner_deinit) struct interner keys = {0};
    for (size_t i = 0; i < profile->processes.count; i++) {
        const struct profile_process *process = &profile->processes.items[i];
        const struct launch_record *launch = &process->launch;
        channels[i] = (struct channels){PROFILE_NONE, INT64_MAX, INT64_MAX,
                                        process->shared_memory.beside_fabric};
        if (!launch->launcher || process->outdated || process->related)
            continue;
        const uint64_t key[] = {(uintptr_t)launch->launcher, (uintptr_t)launch->job, launch->ranks};
        bool added;
        channels[i].job = intern(&keys, key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(&fleet->jobs, (struct job){.name = launch->job, .size = launch->ranks});
    }
    if (!fleet->jobs.count && profile->expected && profile->expected->ranks)
        ARRAY_PUSH(&fleet->jobs, (struct job){0});
    return channels;
}

static void measure_silence(const struct fleet *fleet, const struct profile *profile,
                            struct channels *channels)
{
    for (size_t i = 0; i < profile->connections.count; i++) {
        const struct profile_connection *end = &profile->connections.items[i];
        struct channels *own = &channels[end->process];
        uint32_t other = fleet->other_ends[i];
        own->is_unseen |= end->record.beside_fabric;
        if (other == PROFILE_NONE
                ? end->record.within_network
                : channels[profile->connections.items[other].process].job != own->job)
            continue;
        int64_t *silent = other == PROFILE_NONE ? &own->silent_to_unknown : &own->silent;
        own->is_unseen |= !end->record.has_silence;
        if (end->record.has_silence && end->record.silent < *silent)
            *silent = end->record.silent;
    }
}

/* How long the thread has stayed in one call; 0 if that is too short to go by. */
static int64_t length_of_stay(const struct fleet *fleet, const struct profile *profile,
                              uint32_t index)
{
    const struct profile_thread *thread = &profile->threads.items[index];
    const struct fleet_look *look = &fleet->looks[profile_process_of(profile, index)->recording];
    int64_t lasted = look->end - thread->call.since;
    bool is_sampled = !activity_is_running(&thread->last.activity) ||
                      thread->call.samples >= FEWEST_RUNNING_SAMPLES;
    return thread->call.samples && is_sampled && !look->ended && lasted >= SHORTEST_STAY &&
                   wait_is_stuck(lasted, look->end - look->begin)
               ? lasted
               : 0;
}

static enum rank_state state_of(const struct hang *hang, const struct profile *profile,
                                const struct hang_thread *thread, const struct channels *channels)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    bool in_call = sampled->call.samples;
    if (thread->verdict < VERDICT_BLOCKED ||
        (verdict_is_hang(thread->verdict) && !in_call && thread->certainty != CERTAINTY_SUSPECTED))
        return RANK_HUNG;
    if (!in_call)
        return verdict_is_hang(thread->verdict)      ? RANK_SUSPECT
               : thread->verdict == VERDICT_PROGRESS ? RANK_WORKS
                                                     : RANK_RESTS;
    int64_t stay = length_of_stay(hang->fleet, profile, thread->thread);
    bool talks =
        channels[sampled->process].silent < (stay < STUCK_AFTER ? stay : STUCK_AFTER) / 2 ||
        profile->processes.items[sampled->process].shared_memory.changed;
    return stay && !talks ? RANK_WAITS : RANK_WORKS;
}

/* A rank may be a script, the program that it runs, and that program's workers. */
static unsigned prominence(const struct profile *profile, const struct hang_thread *thread,
                           const bool *has_helper)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    return 4U * has_helper[sampled->process] +
           2U * (sampled->tid == profile->processes.items[sampled->process].pid) +
           (!thread->waits || thread->wait.kind != WAIT_CHILD);
}

static int compare_ranks(const void *left, const void *right)
{
    return COMPARE(((const struct job_rank *)left)->number,
                   ((const struct job_rank *)right)->number);
}

static void collect_ranks(struct hang *hang, const struct profile *profile,
                          const struct channels *channels)
{
    struct fleet *fleet = hang->fleet;
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP_FREE size_t *places = mem_zalloc(hang->threads.count + 1, sizeof *places);
    CLEANUP_FREE bool *has_helper = mem_zalloc(profile->processes.count + 1, sizeof *has_helper);
    ARRAY_FOR_EACH(thread, &hang->threads)
        has_helper[profile->threads.items[thread->thread].process] |=
            fleet->is_helper[thread->thread];
    ARRAY_FOR_EACH(thread, &hang->threads) {
        const struct profile_thread *sampled = &profile->threads.items[thread->thread];
        const uint32_t key[] = {channels[sampled->process].job,
                                profile->processes.items[sampled->process].launch.rank};
        if (key[0] == PROFILE_NONE || fleet->is_helper[thread->thread] ||
            (sampled->internal && !verdict_is_hang(thread->verdict)))
            continue;
        struct job *job = &fleet->jobs.items[key[0]];
        const struct job_rank rank = {key[1], state_of(hang, profile, thread, channels),
                                      thread->thread, PROFILE_NONE};
        bool added;
        size_t *place = &places[intern(&keys, key, sizeof key, &added)];
        if (added) {
            *place = job->ranks.count;
            ARRAY_PUSH(&job->ranks, rank);
        }
        struct job_rank *known = &job->ranks.items[*place];
        if (rank.state < known->state ||
            (rank.state == known->state &&
             prominence(profile, thread, has_helper) >
                 prominence(profile, hang_find_thread(hang, known->thread), has_helper)))
            *known = rank;
    }
    ARRAY_FOR_EACH(job, &fleet->jobs)
        ARRAY_SORT(&job->ranks, compare_ranks);
}

static void find_gaps(struct job *job, const struct profile *profile)
{
    uint32_t next = 0, size = job->size;
    if (profile->expected && profile->expected->ranks)
        size = profile->expected->ranks;
    ARRAY_FOR_EACH(rank, &job->ranks) {
        if (rank->number > next)
            ARRAY_PUSH(&job->missing, (struct number_range){next, rank->number - 1});
        next = rank->number + (rank->number < UINT32_MAX);
    }
    if (size > next)
        ARRAY_PUSH(&job->missing, (struct number_range){next, size - 1});
}

static void find_silence(struct job *job, const struct profile *profile,
                         const struct channels *channels)
{
    int64_t least = INT64_MAX;
    bool shares_memory = false;
    ARRAY_FOR_EACH(rank, &job->ranks) {
        uint32_t index = profile->threads.items[rank->thread].process;
        const struct shared_memory_record *memory = &profile->processes.items[index].shared_memory;
        const struct channels *own = &channels[index];
        if (own->is_unseen || memory->changed)
            return;
        shares_memory |= memory->pid != 0;
        least = own->silent < least ? own->silent : least;
        if (job->missing.count && own->silent_to_unknown < least)
            least = own->silent_to_unknown;
    }
    job->silence = least == INT64_MAX ? 0 : least;
    job->is_silent =
        least == INT64_MAX ? shares_memory && !job->missing.count : least >= STUCK_AFTER;
}

/* One that sleeps or serves may only be setting the pace. */
static bool rests_for_good(const struct hang_thread *thread, const struct fleet_look *look,
                           int64_t silence)
{
    const struct wait_record *wait = &thread->wait;
    if (!thread->waits || wait->purpose == PURPOSE_WORK || wait->access == ACCESS_ACCEPT)
        return false;
    if (wait->timed && wait->timeout <= BEYOND_DOUBT_AFTER)
        return silence > STUCK_AFTER && silence > 2 * wait->timeout;
    return wait_is_stuck(thread->still, look->end - look->begin) && wait->kind != WAIT_EPOLL;
}

/* The gravest of those that are not waiting; NULL if all are. */
static const struct job_rank *find_awaited(const struct job *job)
{
    const struct job_rank *awaited = NULL;
    ARRAY_FOR_EACH(rank, &job->ranks) {
        if (rank->state != RANK_WAITS && (!awaited || rank->state < awaited->state))
            awaited = rank;
    }
    return awaited;
}

static void judge_by_awaited(struct job *job, const struct hang *hang,
                             const struct profile *profile)
{
    int64_t silence = job->silence;
    const struct hang_thread *thread = hang_find_thread(hang, job->odd->thread);
    const struct fleet_look *look =
        &hang->fleet->looks[profile_process_of(profile, thread->thread)->recording];
    enum rank_state state = job->odd->state;
    job->state = state == RANK_WORKS                                            ? JOB_AWAITS_WORK
                 : state != RANK_RESTS || rests_for_good(thread, look, silence) ? JOB_HELD_UP
                                                                                : JOB_UNCLEAR;
    if (state == RANK_HUNG)
        job->certainty = less_certain(thread->certainty, CERTAINTY_INFERRED);
    else if (state == RANK_RESTS && silence >= BEYOND_DOUBT_AFTER && !thread->wait.timed)
        job->certainty = CERTAINTY_INFERRED;
}

/* Different collectives never complete each other. Different receives may, so they take silence. */
static void judge_by_calls(struct job *job, const struct fleet *fleet, size_t site_count)
{
    CLEANUP_FREE size_t *counts = mem_zalloc(site_count, sizeof *counts);
    bool has_collective = false;
    ARRAY_FOR_EACH(rank, &job->ranks) {
        counts[rank->site]++;
        has_collective |= communication_is_collective(fleet->calls[rank->thread]);
    }
    job->odd = job->ranks.items;
    ARRAY_FOR_EACH(rank, &job->ranks) {
        if (counts[rank->site] < counts[job->odd->site])
            job->odd = rank;
    }
    bool differ = counts[job->odd->site] < job->ranks.count;
    job->state = differ && (job->is_silent || (has_collective && !job->missing.count))
                     ? JOB_MISMATCHED
                 : job->is_silent ? JOB_STALLED
                                  : JOB_UNCLEAR;
    if (differ && job->is_silent && !job->missing.count)
        job->certainty = CERTAINTY_INFERRED;
    job->odd = differ ? job->odd : NULL;
}

static struct hang_thread *thread_of(struct hang *hang, const struct job_rank *rank)
{
    return &hang->threads.items[hang_find_thread(hang, rank->thread) - hang->threads.items];
}

static void conclude_for_waiters(struct hang *hang, const struct job *job)
{
    const struct job_rank *odd = job->odd ? job->odd : job->ranks.items;
    uint32_t cause = (uint32_t)(thread_of(hang, odd) - hang->threads.items);
    uint32_t root = hang->threads.items[cause].root;
    root = root == PROFILE_NONE || odd->state == RANK_WAITS ? cause : root;
    ARRAY_FOR_EACH(rank, &job->ranks) {
        struct hang_thread *thread = thread_of(hang, rank);
        /* One with a holder of its own is judged by that. */
        if (rank->state != RANK_WAITS || thread->next != PROFILE_NONE)
            continue;
        thread->verdict = job_is_hung(job) ? VERDICT_BLOCKED : VERDICT_PROGRESS;
        thread->certainty = job->certainty;
        thread->unwakeable = thread->by_symptom = false;
        thread->shares_fate = true;
        thread->root = job_is_hung(job) ? root : PROFILE_NONE;
        thread->next =
            job_is_hung(job) && rank->site != odd->site && thread != &hang->threads.items[root]
                ? cause
                : PROFILE_NONE;
        thread->holders.count = 0;
        if (thread->next != PROFILE_NONE)
            ARRAY_PUSH(&thread->holders, cause);
    }
}

/* One call of a binding, such as mpi4py's allreduce, makes different ones on different ranks. */
static void name_mixed_calls(const struct job *job, struct fleet *fleet, size_t site_count)
{
    CLEANUP_FREE const char **names = mem_zalloc(site_count, sizeof *names);
    ARRAY_FOR_EACH(rank, &job->ranks) {
        const char *own = fleet->calls[rank->thread];
        if (own)
            names[rank->site] =
                !names[rank->site] || strcmp(names[rank->site], own) == 0 ? own : "an MPI call";
    }
    ARRAY_FOR_EACH(rank, &job->ranks) {
        if (fleet->calls[rank->thread])
            fleet->calls[rank->thread] = names[rank->site];
    }
}

static void judge_job(struct job *job, struct hang *hang, const struct profile *profile,
                      const struct channels *channels)
{
    CLEANUP(place_numbers_deinit) struct place_numbers sites = {0};
    ARRAY_FOR_EACH(rank, &job->ranks) {
        if (rank->state != RANK_WAITS)
            continue;
        uint32_t stack = profile->threads.items[rank->thread].call.stack;
        hang->fleet->calls[rank->thread] = communication_call_find(profile, stack).name;
        rank->site = place_number(&sites, profile, place_of_stack(profile, stack, false));
        thread_of(hang, rank)->still = length_of_stay(hang->fleet, profile, rank->thread);
    }
    find_gaps(job, profile);
    job->state = JOB_MOVES;
    job->certainty = CERTAINTY_SUSPECTED;
    if (!sites.keys.entries.count)
        return;
    find_silence(job, profile, channels);
    job->odd = find_awaited(job);
    if (job->odd)
        judge_by_awaited(job, hang, profile);
    else
        judge_by_calls(job, hang->fleet, sites.keys.entries.count);
    conclude_for_waiters(hang, job);
    name_mixed_calls(job, hang->fleet, sites.keys.entries.count);
}

static int compare_jobs(const void *left_pointer, const void *right_pointer)
{
    const struct job *left = left_pointer, *right = right_pointer;
    int order = COMPARE(job_is_hung(right), job_is_hung(left));
    order = order ? order : COMPARE(left->certainty, right->certainty);
    order = order ? order : COMPARE(left->state, right->state);
    order = order ? order : COMPARE(right->ranks.count, left->ranks.count);
    return order ? order : strcmp(left->name ? left->name : "", right->name ? right->name : "");
}

void fleet_judge_jobs(struct hang *hang, const struct profile *profile)
{
    struct fleet *fleet = hang->fleet;
    CLEANUP_FREE struct channels *channels = find_jobs(fleet, profile);
    measure_silence(fleet, profile, channels);
    collect_ranks(hang, profile, channels);
    hang->incomplete = fleet->lacks_recordings;
    ARRAY_FOR_EACH(job, &fleet->jobs) {
        judge_job(job, hang, profile, channels);
        hang->incomplete |= job->missing.count || job->state == JOB_UNCLEAR;
    }
    ARRAY_SORT(&fleet->jobs, compare_jobs);
}
