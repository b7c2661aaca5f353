/* Decides when to look at each thread. A sample costs next to nothing: only a thread that stays
 * put is examined, and looked at again less often the longer it stays. */
#include "sampler/inspect/wait/observer.h"

#include "base/text.h"
#include "format/wait_rules.h"
#include "sampler/inspect/wait/graph.h"
#include "sampler/inspect/wait/spin.h"
#include "sampler/inspect/wait/symptoms.h"

#define FIRST_LOOK_FOR_DUMP (5 * NS_PER_MS)
#define FIRST_LOOK (100 * NS_PER_MS)
#define FIRST_LOOK_LATEST NS_PER_SECOND
#define BUDGET_MOST (40 * NS_PER_MS)
#define LOOK_AGAIN_LEAST (20 * NS_PER_MS)
#define LOOK_AGAIN_MOST NS_PER_SECOND
#define LOOK_AGAIN_AT_DESCRIPTOR_MOST (10 * NS_PER_SECOND)
/* How long --dump goes on for a verdict. */
#define DUMP_LONGEST (STUCK_AFTER + 100 * NS_PER_MS)
/* A long recording follows a wait into other processes only once it has lasted. */
#define WATCH_AFTER NS_PER_SECOND
#define PROVE_AGAIN_LEAST (20 * NS_PER_MS)
#define SPIN_LEAST (400 * NS_PER_MS)
#define MOVEMENT_SHOWS_IN (100 * NS_PER_MS)
#define WORK_SHOWS_IN (300 * NS_PER_MS)

enum { TIME_PER_BUDGET = 100, REST_PER_PROOF_COST = 50, SAMPLES_OF_A_STOP = 4 };
enum { WATCHED_LIMIT = 64, WATCHED_PER_WAIT = 16 };

/* Every thread of the observer's graph is the start of one of these. */
struct observed_thread {
    struct graph_thread thread;
    uint64_t samples;
    int64_t next_look;
    struct spin_watch *spin;
    struct spin_record spinning; /* as last written */
};

/* A process that is no target, and holds something that a target waits for. */
struct watched_process {
    pid_t pid;
    bool awaited; /* its samples were asked for */
};

struct wait_observer {
    struct wait_observer_host host;
    struct wait_graph graph;
    struct landmark_cache landmarks;
    struct symptom_watch *symptoms;
    ARRAY(struct watched_process) watched;
    int64_t first_sample, now, next_proof;
    int64_t time_budget; /* the time that may be spent on looks that could wait */
};

static struct observed_thread *observed(const struct graph_thread *thread)
{
    return (struct observed_thread *)thread;
}

/* A reader names a lock by the mapping that it lies in. */
static struct error *forward_record(void *context, const struct record *record)
{
    const struct wait_observer *observer = context;
    if (record->kind == RECORD_WAIT && record->wait.address)
        space_announce_address(
            wait_graph_find_thread(&observer->graph, record->wait.tid)->process->space,
            record->wait.address);
    return observer->host.sink.accept(observer->host.sink.context, record);
}

struct wait_observer *wait_observer_create(const struct wait_observer_host *host)
{
    struct wait_observer *observer = mem_zalloc(1, sizeof *observer);
    observer->host = *host;
    observer->graph.sink = (struct record_sink){forward_record, observer};
    observer->symptoms = symptom_watch_create(host->settings, host->sink);
    return observer;
}

static void remove_thread(struct wait_observer *observer, struct graph_thread *thread)
{
    wait_graph_remove_thread(&observer->graph, thread);
    spin_watch_destroy(observed(thread)->spin);
    free(thread);
}

/* Those of one process, or with NULL all. */
static void remove_threads(struct wait_observer *observer, const struct graph_process *process)
{
    for (struct graph_thread *thread = observer->graph.threads, *next; thread; thread = next) {
        next = thread->hh.next;
        if (!process || thread->process == process)
            remove_thread(observer, thread);
    }
}

void wait_observer_destroy(struct wait_observer *observer)
{
    if (!observer)
        return;
    remove_threads(observer, NULL);
    symptom_watch_destroy(observer->symptoms);
    landmark_cache_deinit(&observer->landmarks);
    wait_graph_deinit(&observer->graph);
    ARRAY_DEINIT(&observer->watched);
    free(observer);
}

void wait_observer_thread_gone(struct wait_observer *observer, pid_t tid)
{
    symptom_watch_thread_gone(observer->symptoms, tid);
    struct graph_thread *thread = wait_graph_find_thread(&observer->graph, tid);
    if (thread)
        remove_thread(observer, thread);
}

void wait_observer_process_gone(struct wait_observer *observer, pid_t pid)
{
    symptom_watch_process_gone(observer->symptoms, pid);
    for (size_t i = observer->watched.count; i-- > 0;) {
        if (observer->watched.items[i].pid == pid)
            observer->watched.items[i] = observer->watched.items[--observer->watched.count];
    }
    struct graph_process *process = wait_graph_find_process(&observer->graph, pid);
    if (!process)
        return;
    remove_threads(observer, process);
    wait_graph_remove_process(&observer->graph, process);
}

static struct observed_thread *find_or_add_thread(struct wait_observer *observer,
                                                  const struct target *target, pid_t tid)
{
    struct graph_thread *thread = wait_graph_find_thread(&observer->graph, tid);
    if (thread && thread->process->pid == target->pid)
        return observed(thread);
    wait_observer_thread_gone(observer, tid);
    struct observed_thread *added = mem_zalloc(1, sizeof *added);
    wait_graph_add_thread(&observer->graph, &added->thread, target, tid);
    return added;
}

static void write_spin(struct wait_observer *observer, struct observed_thread *seen, int64_t since,
                       bool repeats)
{
    seen->spinning = (struct spin_record){clock_unix(), since, seen->thread.process->pid,
                                          seen->thread.tid, repeats};
    forward_record(observer, &(struct record){.kind = RECORD_SPIN, .spin = seen->spinning});
}

static void read_landmarks(struct wait_observer *observer, struct graph_thread *thread,
                           const struct observed_sample *sample)
{
    if (!sample->stack)
        return;
    struct stack_landmarks marks =
        landmarks_find(&observer->landmarks, sample->space, sample->stack);
    if (thread->blocked) {
        thread->call.landmarks = marks.found;
        thread->may_want_lock |= call_wants_database_lock(&thread->call);
    }
    symptom_watch_sample(observer->symptoms,
                         &(struct loop_sample){sample->process, sample->space, sample->snapshot,
                                               sample->stack, &thread->call, &marks,
                                               sample->hints.loop_turn,
                                               observer->host.settings->sampling.interval});
}

void wait_observer_sample(struct wait_observer *observer, const struct observed_sample *sample)
{
    struct target *process = sample->process;
    const struct snapshot *snapshot = sample->snapshot;
    if (!process || observer->host.settings->targets.machine_wide ||
        observer->host.settings->sampling.event)
        return;
    if (!observer->first_sample)
        observer->first_sample = snapshot->time;
    struct observed_thread *seen = find_or_add_thread(observer, process, snapshot->tid);
    seen->thread.process->space = sample->space;
    seen->thread.process->runtime = sample->runtime;
    seen->samples++;
    wait_graph_take_sample(&observer->graph, &seen->thread, snapshot, sample->hints.wants_lock);
    read_landmarks(observer, &seen->thread, sample);
    if (seen->thread.running_samples > RUNNING_SAMPLES_OF_A_RETRY) {
        if (!seen->spin)
            seen->spin = spin_watch_create();
        spin_watch_add(seen->spin, snapshot, sample->stack);
    } else if (!seen->thread.running_samples) {
        if (seen->spinning.since)
            write_spin(observer, seen, 0, false);
        spin_watch_destroy(TAKE(seen->spin));
    }
}

static bool is_psample(const struct host_view *host, pid_t pid)
{
    struct thread_stat stat;
    return pid == getpid() || pid == getppid() ||
           (host->read_stat_of(pid, &stat) && stat.parent == getpid() &&
            text_starts_with(stat.name, "psample"));
}

static void watch_process(struct wait_observer *observer, const struct host_view *host, pid_t pid)
{
    if (wait_graph_find_process(&observer->graph, pid) || observer->watched.count >= WATCHED_LIMIT)
        return;
    ARRAY_FOR_EACH(watched, &observer->watched) {
        if (watched->pid == pid)
            return;
    }
    DESTROY(target) struct target *process = host->open_process(pid);
    bool wanted = process && !is_psample(host, pid);
    ARRAY_PUSH(&observer->watched, (struct watched_process){pid, wanted});
    if (wanted)
        observer->host.watch_process(observer->host.context, pid);
}

static void follow_holders(struct wait_observer *observer, const struct graph_thread *thread)
{
    int64_t now = thread->looked;
    const struct finding *finding = &thread->finding;
    if (!observer->host.settings->hang.dump && now - observer->first_sample > WATCH_AFTER &&
        now - finding->wait.since < WATCH_AFTER)
        return;
    if (finding->holder_process)
        watch_process(observer, thread->process->target->ops->host, finding->holder_process);
    for (size_t i = 0;
         finding->wait.holders_are_processes && i < finding->holders.count && i < WATCHED_PER_WAIT;
         i++)
        watch_process(observer, thread->process->target->ops->host, finding->holders.items[i]);
}

/* A wait that has lasted is always examined once. Young waits, of which a server has no end, and
 * second looks get only a small share of the time. */
static bool is_due(const struct wait_observer *observer, const struct graph_thread *thread,
                   bool last)
{
    bool dump = observer->host.settings->hang.dump;
    bool affordable = dump || observer->time_budget > 0;
    if (!thread->blocked)
        return false;
    if (thread->examined)
        return thread->finding.may_change &&
               (last || (affordable && observer->now >= observed(thread)->next_look));
    int64_t age =
        observer->now - (thread->may_want_lock ? thread->trying_since : thread->still_since);
    return last || observer->now - thread->still_since >= FIRST_LOOK_LATEST ||
           (affordable && age >= (dump ? FIRST_LOOK_FOR_DUMP : FIRST_LOOK));
}

static void look_at(struct wait_observer *observer, struct graph_thread *thread)
{
    bool is_futex = thread->call.shape == SHAPE_FUTEX;
    int64_t start = clock_unix();
    observer->graph.host_cache.wanted =
        thread->examined || is_futex ? observer->now : thread->still_since;
    wait_graph_examine(&observer->graph, thread);
    observer->time_budget -= thread->looked - start;
    follow_holders(observer, thread);

    int64_t rest = (observer->now - thread->still_since) / 2;
    int64_t most =
        graph_thread_wants_lock(thread) ? LOOK_AGAIN_MOST : LOOK_AGAIN_AT_DESCRIPTOR_MOST;
    observed(thread)->next_look = observer->now + (rest < LOOK_AGAIN_LEAST ? LOOK_AGAIN_LEAST
                                                   : rest > most           ? most
                                                                           : rest);
}

static void add_time_budget(struct wait_observer *observer, int64_t now)
{
    observer->time_budget += (now - observer->now) / TIME_PER_BUDGET;
    if (observer->time_budget > BUDGET_MOST)
        observer->time_budget = BUDGET_MOST;
    if (observer->time_budget < -BUDGET_MOST / 2)
        observer->time_budget = -BUDGET_MOST / 2;
}

static void judge_spin(struct wait_observer *observer, struct observed_thread *seen, bool last)
{
    enum spin_state state = spin_watch_judge(seen->spin);
    int64_t start = spin_watch_start(seen->spin);
    bool spins = state >= SPIN_COUNTING && observer->now - start >= SPIN_LEAST;
    if (!spins && seen->spinning.since)
        write_spin(observer, seen, 0, false);
    else if (spins && (!seen->spinning.since || last))
        write_spin(observer, seen, seen->spinning.since ? seen->spinning.since : start,
                   state == SPIN_REPEATING);
}

static void search_deadlock(struct wait_observer *observer)
{
    int64_t start = clock_unix();
    enum deadlock_search outcome = wait_graph_search_deadlock(&observer->graph);
    if (outcome == DEADLOCK_NOTHING_NEW)
        return;
    for (struct graph_thread *thread = observer->graph.threads; thread; thread = thread->hh.next) {
        if (thread->looked >= start)
            follow_holders(observer, thread);
    }
    int64_t cost = observer->host.settings->hang.dump ? 0 : clock_unix() - start;
    if (outcome == DEADLOCK_NOT_PROVED)
        observer->next_proof = start + PROVE_AGAIN_LEAST + cost * REST_PER_PROOF_COST;
}

void wait_observer_tick(struct wait_observer *observer, int64_t now, bool last)
{
    add_time_budget(observer, now);
    observer->now = now;
    if (last) {
        observer->next_proof = 0;
        /* What a short look has read is fresh enough. */
        if (observer->graph.host_cache.needed < observer->now - LOOK_AGAIN_MOST / 4)
            observer->graph.host_cache.needed = observer->now - LOOK_AGAIN_MOST / 4;
    }
    for (struct graph_thread *thread = observer->graph.threads; thread; thread = thread->hh.next) {
        if (is_due(observer, thread, last))
            look_at(observer, thread);
        if (observed(thread)->spin)
            judge_spin(observer, observed(thread), last);
    }
    symptom_watch_tick(observer->symptoms, now, last);
    if (now >= observer->next_proof)
        search_deadlock(observer);
}

/* Whether the wait would be a symptom if it lasted. */
static bool is_suspicious(const struct graph_thread *thread)
{
    const struct wait_record *wait = &thread->finding.wait;
    const struct host_view *host = thread->process->target->ops->host;
    bool is_main = wait->tid == wait->pid;
    /* Any of several children may turn out to be hung, and they are sampled only later. */
    if (graph_thread_wants_lock(thread) || thread->state == 'D' ||
        (is_main && wait->kind == WAIT_CHILD))
        return true;
    struct thread_stat stat;
    bool holder_is_child = is_main && wait->holders_are_processes && wait->holders.count &&
                           host->read_stat_of(wait->holders.ids[wait->holders.count - 1], &stat) &&
                           stat.parent == wait->pid;
    return wait_dependence(wait, is_main, holder_is_child) >= DEPENDENCE_WEAK;
}

/* Whether a verdict on the thread depends on how long it goes on like this. */
static bool is_undecided(const struct wait_observer *observer, const struct graph_thread *thread)
{
    const struct observed_thread *seen = observed(thread);
    int64_t look = observer->now - observer->first_sample;
    if (seen->samples > 1 && look < MOVEMENT_SHOWS_IN)
        return true;
    /* A thread that was stopped for its registers needs a processor to get back into its wait. */
    if (seen->samples <= SAMPLES_OF_A_STOP &&
        (thread->running_samples || (thread->blocked && !thread->examined)))
        return true;
    if (thread->running_samples && !seen->spin)
        return false;
    if (thread->running_samples)
        return !seen->spinning.since &&
               (look < WORK_SHOWS_IN || spin_watch_judge(seen->spin) != SPIN_WORKING);
    if (!thread->blocked)
        return false;

    if (!thread->examined)
        return thread->may_want_lock && thread->call.timed &&
               wait_may_get_stuck(observer->now - thread->trying_since, look);
    return is_suspicious(thread) &&
           wait_may_get_stuck(observer->now - thread->finding.wait.since, look);
}

bool wait_observer_wants_more(const struct wait_observer *observer)
{
    int64_t look = observer->now - observer->first_sample;
    if (!observer->first_sample)
        return false;
    bool undecided =
        wait_may_get_stuck(symptom_watch_longest(observer->symptoms, observer->now), look);
    ARRAY_FOR_EACH(watched, &observer->watched)
        undecided |= watched->awaited && !wait_graph_find_process(&observer->graph, watched->pid);
    for (const struct graph_thread *thread = observer->graph.threads; thread;
         thread = thread->hh.next) {
        if (thread->deadlocked || (thread->examined && thread->finding.wait.gone_holder))
            return false;
        undecided = undecided || is_undecided(observer, thread);
    }
    return undecided && look < DUMP_LONGEST;
}

bool wait_observer_found_hang(const struct wait_observer *observer)
{
    int64_t limit = observer->host.settings->hang.until_hang;
    if (limit && symptom_watch_longest(observer->symptoms, observer->now) >= limit)
        return true;
    for (const struct graph_thread *thread = observer->graph.threads; limit && thread;
         thread = thread->hh.next) {
        if (!thread->blocked || !thread->examined)
            continue;
        /* Short of a deadlock, the lock is only known to have stayed put until the last look. */
        if (thread->deadlocked ? observer->now - thread->finding.wait.since >= limit
                               : wait_kind_is_lock(thread->finding.wait.kind) &&
                                     thread->looked - thread->finding.wait.since >= limit)
            return true;
    }
    return false;
}
