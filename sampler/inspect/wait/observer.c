/* Decides when to look at each thread. A sample costs next to nothing: only a thread that stays
 * put is examined, and looked at again less often the longer it stays. */
#include "sampler/inspect/wait/observer.h"

#include "base/text.h"
#include "format/wait_rules.h"
#include "sampler/inspect/wait/dump_length.h"
#include "sampler/inspect/wait/hang_alarm.h"
#include "sampler/inspect/wait/observed_thread.h"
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
#define DUMP_LONGEST_IF_STARVED (1700 * NS_PER_MS)
/* A long recording follows a wait into other processes only once it has lasted. */
#define WATCH_AFTER NS_PER_SECOND
#define PROVE_AGAIN_LEAST (20 * NS_PER_MS)
#define SPIN_LEAST (400 * NS_PER_MS)

enum { TIME_PER_BUDGET = 100, REST_PER_PROOF_COST = 50 };
enum { WATCHED_LIMIT = 64, WATCHED_PER_WAIT = 16 };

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
    bool cut_short;      /* a dump ends early, since nothing was on its way to being stuck */
    int64_t time_budget; /* the time that may be spent on looks that could wait */
};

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
    observer->graph.inference.is_last_look = host->settings->hang.dump;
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

/* A holder may be asked for just before -f takes it up as a target. */
static bool is_followed_child(const struct wait_observer *observer, const struct target *target)
{
    struct thread_stat stat;
    if (!observer->host.settings->targets.follow_children ||
        !target_read_stat(target, target->pid, &stat))
        return false;
    const struct graph_thread *parent = wait_graph_find_thread(&observer->graph, stat.parent);
    return parent && !observed(parent)->related;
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
    ARRAY_FOR_EACH(watched, &observer->watched)
        added->related |= watched->pid == target->pid && !is_followed_child(observer, target);
    return added;
}

static void write_spin(struct wait_observer *observer, struct observed_thread *seen, int64_t since,
                       bool repeats)
{
    seen->spinning = (struct spin_record){clock_unix(), since, seen->thread.process->pid,
                                          seen->thread.tid, repeats};
    forward_record(observer, &(struct record){.kind = RECORD_SPIN, .spin = seen->spinning});
}

static bool is_in_handler(const struct call_stack *stack)
{
    for (size_t i = 1; i < stack->frame_count; i++) {
        if (stack->frames[i].flags & FRAME_INTERRUPTED &&
            !(stack->frames[i - 1].flags & FRAME_KERNEL))
            return true;
    }
    return false;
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
        thread->call.in_handler = is_in_handler(sample->stack);
        thread->may_want_lock |= call_wants_database_lock(&thread->call);
    }
    symptom_watch_sample(observer->symptoms,
                         &(struct loop_sample){sample->process, sample->space, sample->snapshot,
                                               sample->stack, &thread->call, &marks,
                                               sample->hints.loop_turn,
                                               observer->host.settings->sampling.interval});
    thread->may_want_lock |= infer_retry(&observer->graph, thread, sample->snapshot, sample->stack);
}

void wait_observer_sample(struct wait_observer *observer, const struct observed_sample *sample)
{
    struct target *process = sample->process;
    const struct snapshot *snapshot = sample->snapshot;
    if (!process || observer->host.settings->targets.machine_wide ||
        observer->host.settings->sampling.event)
        return;
    /* A look is timed from when the last thread was first read, which can be long after the first.
     */
    if (!observer->first_sample || sample->in_first_round)
        observer->first_sample = snapshot->time;
    struct observed_thread *seen = find_or_add_thread(observer, process, snapshot->tid);
    seen->thread.process->space = sample->space;
    seen->thread.process->runtime = sample->runtime;
    seen->samples++;
    seen->internal = sample->hints.internal;
    if (snapshot->state != 'T' && snapshot->state != 't')
        seen->stopped_since = 0;
    else if (!seen->stopped_since || snapshot->state == 't')
        seen->stopped_since = snapshot->time;
    wait_graph_take_sample(&observer->graph, &seen->thread, snapshot, sample->hints.wants_lock);
    read_landmarks(observer, &seen->thread, sample);
    if (seen->thread.running_samples > RUNNING_SAMPLES_OF_A_RETRY) {
        if (!seen->spin)
            seen->spin = spin_watch_create();
        spin_watch_add(seen->spin, process, snapshot, sample->stack);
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

static bool awaits_psample(const struct graph_thread *thread)
{
    const struct finding *finding = &thread->finding;
    return finding->wait.kind == WAIT_CHILD && finding->holders.count == 1 &&
           finding->holders.items[0] == getppid() && !thread->process->target->is_one_instant;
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

/* Two threads that pass the GIL back and forth are each always found behind the other. */
static void restart_holders_wait(struct wait_observer *observer, const struct graph_thread *thread)
{
    const struct finding *finding = &thread->finding;
    if (finding->wait.kind != WAIT_RUNTIME || finding->holders.count != 1)
        return;
    struct graph_thread *holder =
        wait_graph_find_thread(&observer->graph, finding->holders.items[0]);
    if (holder && holder->finding.wait.kind == WAIT_RUNTIME)
        holder->holder_since = thread->looked;
}

static void look_at(struct wait_observer *observer, struct graph_thread *thread)
{
    bool is_futex = thread->call.shape == SHAPE_FUTEX;
    int64_t start = clock_unix();
    observer->graph.host_cache.wanted =
        thread->examined || is_futex ? observer->now : thread->still_since;
    wait_graph_examine(&observer->graph, thread);
    observer->time_budget -= thread->looked - start;
    observed(thread)->awaits_psample = awaits_psample(thread);
    follow_holders(observer, thread);
    restart_holders_wait(observer, thread);

    int64_t rest = (observer->now - thread->still_since) / 2;
    int64_t most =
        graph_thread_wants_lock(thread) ? LOOK_AGAIN_MOST : LOOK_AGAIN_AT_DESCRIPTOR_MOST;
    observed(thread)->next_look = observer->now + (rest < LOOK_AGAIN_LEAST ? LOOK_AGAIN_LEAST
                                                   : rest > most           ? most
                                                                           : rest);
}

/* The last sample may catch a thread awake that keeps timing out behind one lock. */
static void repeat_wait_between_tries(struct wait_observer *observer,
                                      const struct graph_thread *thread)
{
    const struct wait_record *wait = &thread->finding.wait;
    if (thread->state == 'R' && thread->trying_since && thread->looked > thread->trying_since &&
        wait->timed && wait_kind_is_lock(wait->kind) && thread->holder_since <= wait->since &&
        thread->looked - wait->since >= STUCK_AFTER / 2) {
        struct record record = {.kind = RECORD_WAIT, .wait = *wait};
        record.wait.time = thread->looked;
        forward_record(observer, &record);
    }
}

/* On a crowded machine the end comes a while after it was asked for, and a young wait could fill
 * most of the look by then. */
static void restart_young_wait(struct wait_observer *observer, const struct graph_thread *thread)
{
    if (!thread->blocked || !thread->examined || thread->deadlocked || !wait_is_suspicious(thread))
        return;
    struct record record = {.kind = RECORD_WAIT, .wait = thread->finding.wait};
    record.wait.time = record.wait.since = clock_unix();
    forward_record(observer, &record);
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
    const struct hang_settings *hang = &observer->host.settings->hang;
    observer->graph.inference.is_last_look = hang->dump || (last && hang->until_hang);
    if (last) {
        observer->next_proof = 0;
        /* What a short look has read is fresh enough. */
        if (observer->graph.host_cache.needed < observer->now - LOOK_AGAIN_MOST / 4)
            observer->graph.host_cache.needed = observer->now - LOOK_AGAIN_MOST / 4;
    }
    for (struct graph_thread *thread = observer->graph.threads; thread; thread = thread->hh.next) {
        if (is_due(observer, thread, last))
            look_at(observer, thread);
        else if (last)
            repeat_wait_between_tries(observer, thread);
        if (observed(thread)->spin)
            judge_spin(observer, observed(thread), last);
    }
    symptom_watch_tick(observer->symptoms, now, last);
    if (now >= observer->next_proof)
        search_deadlock(observer);
    if (!last || !observer->cut_short || dump_has_proof(&observer->graph))
        return;
    for (struct graph_thread *thread = observer->graph.threads; thread; thread = thread->hh.next)
        restart_young_wait(observer, thread);
}

void wait_observer_resume(struct wait_observer *observer, struct pace_break pause)
{
    observer->first_sample += break_since(pause, observer->first_sample);
    wait_graph_skip_break(&observer->graph, pause);
    for (struct graph_thread *thread = observer->graph.threads; thread; thread = thread->hh.next) {
        struct observed_thread *seen = observed(thread);
        if (seen->spin)
            spin_watch_skip_break(seen->spin, pause);
        seen->spinning.since += break_since(pause, seen->spinning.since);
    }
}

bool wait_observer_wants_more(struct wait_observer *observer)
{
    int64_t look = observer->now - observer->first_sample;
    if (!observer->first_sample)
        return false;
    bool undecided = symptom_watch_is_undecided(observer->symptoms, observer->now, look);
    ARRAY_FOR_EACH(watched, &observer->watched)
        undecided |= watched->awaited && !wait_graph_find_process(&observer->graph, watched->pid);
    bool is_starved =
        dump_lacks_samples(&observer->graph) || symptom_watch_awaits_backlog(observer->symptoms);
    int64_t longest = is_starved ? DUMP_LONGEST_IF_STARVED : DUMP_LONGEST;
    if (look >= longest || dump_has_proof(&observer->graph))
        return false;
    undecided = undecided || dump_is_undecided(&observer->graph, observer->now, look);
    observer->cut_short |= !undecided && look < STUCK_AFTER;
    return undecided;
}

bool wait_observer_found_hang(const struct wait_observer *observer)
{
    int64_t limit = observer->host.settings->hang.until_hang;
    return limit && hang_alarm_is_due(&observer->graph, observer->symptoms,
                                      &observer->host.settings->hang, observer->now);
}
