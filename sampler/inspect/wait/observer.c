/* Decides when to look at each thread. A sample costs next to nothing: only a thread that stays
 * put is examined, and looked at again less often the longer it stays. */
#include "sampler/inspect/wait/waiter.h"

#define SETTLE_FOR_DUMP (5 * NS_PER_MS)
#define SETTLE (100 * NS_PER_MS)
#define LASTING NS_PER_SECOND
#define ALLOWANCE_MOST (40 * NS_PER_MS)
#define LOOK_AGAIN_LEAST (20 * NS_PER_MS)
#define LOOK_AGAIN_MOST NS_PER_SECOND
#define LOOK_AGAIN_AT_DESCRIPTOR_MOST (10 * NS_PER_SECOND)
/* How long --dump goes on for a verdict. */
#define DUMP_LONGEST NS_PER_SECOND
#define SPIN_LEAST (400 * NS_PER_MS)
#define MOVEMENT_SHOWS_IN (100 * NS_PER_MS)
#define WORK_SHOWS_IN (300 * NS_PER_MS)

enum { TIME_PER_ALLOWANCE = 100, SAMPLES_OF_A_STOP = 4 };
/* A retry of a timed wait may be caught running this often without being a new wait. */
enum { RUNNING_SAMPLES_OF_A_RETRY = 2 };

struct wait_observer *wait_observer_create(const struct wait_observer_host *host)
{
    struct wait_observer *observer = mem_zalloc(1, sizeof *observer);
    observer->host = *host;
    return observer;
}

static void waiter_destroy(struct waiter *waiter)
{
    finding_deinit(&waiter->finding);
    spin_watch_destroy(waiter->spin);
    free(waiter);
}

static void waiting_process_destroy(struct waiting_process *process)
{
    ARRAY_DEINIT(&process->libc.ranges);
    ARRAY_DEINIT(&process->aliases);
    free(process);
}

void wait_observer_destroy(struct wait_observer *observer)
{
    if (!observer)
        return;
    HASH_DESTROY_ALL(observer->waiters, waiter_destroy);
    HASH_DESTROY_ALL(observer->processes, waiting_process_destroy);
    survey_deinit(&observer->survey);
    ARRAY_DEINIT(&observer->watched);
    free(observer);
}

void wait_observer_thread_gone(struct wait_observer *observer, pid_t tid)
{
    struct waiter *waiter = waiter_find(observer, tid);
    if (!waiter)
        return;
    observer->graph_changed = true;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a table with this item is not empty */
    HASH_DEL(observer->waiters, waiter);
    waiter_destroy(waiter);
}

void wait_observer_process_gone(struct wait_observer *observer, pid_t pid)
{
    for (size_t i = observer->watched.count; i-- > 0;) {
        if (observer->watched.items[i].pid == pid)
            observer->watched.items[i] = observer->watched.items[--observer->watched.count];
    }
    struct waiting_process *process = waiting_process_find(observer, pid);
    if (!process)
        return;
    CLEANUP_ARRAY struct id_array tids = {0};
    for (struct waiter *waiter = observer->waiters; waiter; waiter = waiter->hh.next) {
        if (waiter->process == process)
            ARRAY_PUSH(&tids, waiter->tid);
    }
    ARRAY_FOR_EACH(tid, &tids)
        wait_observer_thread_gone(observer, *tid);
    HASH_DEL(observer->processes, process);
    waiting_process_destroy(process);
}

static struct waiter *find_or_add_waiter(struct wait_observer *observer, struct target *target,
                                         struct space *space, pid_t tid)
{
    struct waiter *waiter = waiter_find(observer, tid);
    if (waiter && waiter->process->pid == target->pid)
        return waiter;
    wait_observer_thread_gone(observer, tid);
    struct waiting_process *process = waiting_process_find(observer, target->pid);
    if (!process) {
        process = mem_alloc(sizeof *process);
        *process = (struct waiting_process){.pid = target->pid, .target = target, .space = space};
        HASH_ADD(hh, observer->processes, pid, sizeof process->pid, process);
    }
    waiter = mem_alloc(sizeof *waiter);
    *waiter = (struct waiter){.tid = tid, .process = process};
    HASH_ADD(hh, observer->waiters, tid, sizeof waiter->tid, waiter);
    return waiter;
}

static void write_spin(struct wait_observer *observer, struct waiter *waiter, int64_t since,
                       bool repeats)
{
    waiter->spinning =
        (struct spin_record){clock_unix(), since, waiter->process->pid, waiter->tid, repeats};
    struct record record = {.kind = RECORD_SPIN, .spin = waiter->spinning};
    observer->host.sink.accept(observer->host.sink.context, &record);
}

static void note_running(struct waiter *waiter, const struct snapshot *snapshot,
                         const struct call_stack *stack)
{
    if (++waiter->running_samples <= RUNNING_SAMPLES_OF_A_RETRY)
        return;
    waiter->trying_since = 0;
    if (!waiter->spin)
        waiter->spin = spin_watch_create();
    spin_watch_add(waiter->spin, snapshot, stack);
}

static void note_not_running(struct wait_observer *observer, struct waiter *waiter,
                             const struct snapshot *snapshot)
{
    if (waiter->spinning.since)
        write_spin(observer, waiter, 0, false);
    spin_watch_destroy(TAKE(waiter->spin));
    waiter->running_samples = 0;

    struct wait_call call;
    wait_call_init(&call, snapshot);
    if (!waiter->trying_since || !wait_call_same_place(&call, &waiter->call)) {
        waiter->trying_since = snapshot->time;
        waiter->last_holder = 0;
    }
    waiter->call = call;
}

void wait_observer_sample(struct wait_observer *observer, struct target *process,
                          struct space *space, const struct snapshot *snapshot,
                          const struct call_stack *stack)
{
    if (!process || observer->host.settings->targets.machine_wide ||
        observer->host.settings->sampling.event)
        return;
    if (!observer->first_sample)
        observer->first_sample = snapshot->time;
    struct waiter *waiter = find_or_add_waiter(observer, process, space, snapshot->tid);
    /* A new segment brings the same sample again. */
    bool has_run = !snapshot->blocked || !run_mark_unchanged(&waiter->mark, &snapshot->mark);
    if (has_run && waiter->blocked && !waiter->call.timed && call_may_be_lock(&waiter->call))
        *waiter_departure_slot(observer, waiter) =
            (struct departure){process->pid, waiter->call.subject, snapshot->time};
    if (has_run)
        waiter->still_since = snapshot->time;
    observer->graph_changed |= waiter->deadlocked;
    waiter->examined = waiter->deadlocked = false;
    waiter->written = 0;
    waiter->samples++;
    waiter->state = snapshot->state;
    waiter->mark = snapshot->mark;
    waiter->blocked = snapshot->state == 'S' || snapshot->state == 'D' || snapshot->state == 'I';
    if (snapshot->state == 'R')
        note_running(waiter, snapshot, stack);
    else
        note_not_running(observer, waiter, snapshot);
}

/* A wait that has lasted is always examined once. Young waits, of which a server has no end, and
 * second looks get only a small share of the time. */
static bool is_due(const struct wait_observer *observer, const struct waiter *waiter, bool last)
{
    bool dump = observer->host.settings->hang.dump;
    bool affordable = dump || observer->allowance > 0;
    if (!waiter->blocked)
        return false;
    if (waiter->examined)
        return waiter->finding.may_change &&
               (last || (affordable && observer->now >= waiter->next_look));
    int64_t age = observer->now -
                  (call_may_be_lock(&waiter->call) ? waiter->trying_since : waiter->still_since);
    return last || observer->now - waiter->still_since >= LASTING ||
           (affordable && age >= (dump ? SETTLE_FOR_DUMP : SETTLE));
}

static void look_at(struct wait_observer *observer, struct waiter *waiter)
{
    bool is_futex = waiter->call.shape == SHAPE_FUTEX;
    int64_t start = clock_unix();
    observer->survey.wanted = waiter->examined || is_futex ? observer->now : waiter->still_since;
    waiter_examine(observer, waiter);
    observer->allowance -= waiter->looked - start;

    int64_t rest = (observer->now - waiter->still_since) / 2;
    int64_t most = waiter_wants_lock(waiter) ? LOOK_AGAIN_MOST : LOOK_AGAIN_AT_DESCRIPTOR_MOST;
    waiter->next_look = observer->now + (rest < LOOK_AGAIN_LEAST ? LOOK_AGAIN_LEAST
                                         : rest > most           ? most
                                                                 : rest);
}

static void add_allowance(struct wait_observer *observer, int64_t now)
{
    observer->allowance += (now - observer->now) / TIME_PER_ALLOWANCE;
    if (observer->allowance > ALLOWANCE_MOST)
        observer->allowance = ALLOWANCE_MOST;
    if (observer->allowance < -ALLOWANCE_MOST / 2)
        observer->allowance = -ALLOWANCE_MOST / 2;
}

static void judge_spin(struct wait_observer *observer, struct waiter *waiter, bool last)
{
    enum spin_state state = spin_watch_judge(waiter->spin);
    int64_t start = spin_watch_start(waiter->spin);
    bool spins = state >= SPIN_COUNTING && observer->now - start >= SPIN_LEAST;
    if (!spins && waiter->spinning.since)
        write_spin(observer, waiter, 0, false);
    else if (spins && (!waiter->spinning.since || last))
        write_spin(observer, waiter, waiter->spinning.since ? waiter->spinning.since : start,
                   state == SPIN_REPEATING);
}

void wait_observer_tick(struct wait_observer *observer, int64_t now, bool last)
{
    add_allowance(observer, now);
    observer->now = now;
    if (last) {
        observer->next_proof = 0;
        /* What a short look has read is fresh enough. */
        if (observer->survey.needed < observer->now - LOOK_AGAIN_MOST / 4)
            observer->survey.needed = observer->now - LOOK_AGAIN_MOST / 4;
    }
    for (struct waiter *waiter = observer->waiters; waiter; waiter = waiter->hh.next) {
        if (is_due(observer, waiter, last))
            look_at(observer, waiter);
        if (waiter->spin)
            judge_spin(observer, waiter, last);
    }
    deadlock_search(observer);
}

/* A main thread is held up by its child or its server, where any other thread may be waiting for
 * work. */
static bool main_thread_awaits_answer(const struct waiter *waiter)
{
    const struct finding *finding = &waiter->finding;
    struct thread_stat stat;
    if (waiter->tid != waiter->process->pid)
        return false;
    if (finding->access == ACCESS_READ && !finding->has_queues && finding->holders.count)
        return waiter->process->target->ops->host->read_stat_of(
                   finding->holders.items[finding->holders.count - 1], &stat) &&
               stat.parent == waiter->tid;
    return finding->kind == WAIT_CHILD || (finding->has_queues && finding->access != ACCESS_ACCEPT);
}

/* Whether a verdict on the thread depends on how long it goes on like this. */
static bool is_undecided(const struct wait_observer *observer, const struct waiter *waiter)
{
    int64_t look = observer->now - observer->first_sample;
    if (waiter->samples > 1 && look < MOVEMENT_SHOWS_IN)
        return true;
    /* A thread that was stopped for its registers needs a processor to get back into its wait. */
    if (waiter->samples <= SAMPLES_OF_A_STOP &&
        (waiter->running_samples || (waiter->blocked && !waiter->examined)))
        return true;
    if (waiter->running_samples && !waiter->spin)
        return false;
    if (waiter->running_samples)
        return !waiter->spinning.since &&
               (look < WORK_SHOWS_IN || spin_watch_judge(waiter->spin) != SPIN_WORKING);
    if (!waiter->blocked)
        return false;

    if (!waiter->examined)
        return call_may_be_lock(&waiter->call) &&
               (observer->now - waiter->trying_since) * 3 > look && waiter->call.timed;
    const struct finding *finding = &waiter->finding;
    bool suspicious = waiter_wants_lock(waiter) || waiter->state == 'D' ||
                      finding->access == ACCESS_WRITE || main_thread_awaits_answer(waiter);
    return suspicious && (observer->now - waiter->since) * 3 > look;
}

bool wait_observer_wants_more(const struct wait_observer *observer)
{
    int64_t look = observer->now - observer->first_sample;
    if (!observer->first_sample)
        return false;
    bool undecided = false;
    ARRAY_FOR_EACH(watched, &observer->watched)
        undecided |= watched->awaited && !waiting_process_find(observer, watched->pid);
    for (const struct waiter *waiter = observer->waiters; waiter; waiter = waiter->hh.next) {
        if (waiter->deadlocked || (waiter->examined && waiter->finding.gone_holder))
            return false;
        undecided = undecided || is_undecided(observer, waiter);
    }
    return undecided && look < DUMP_LONGEST;
}

bool wait_observer_found_hang(const struct wait_observer *observer)
{
    int64_t limit = observer->host.settings->hang.until_hang;
    for (const struct waiter *waiter = observer->waiters; limit && waiter;
         waiter = waiter->hh.next) {
        if (!waiter->blocked || !waiter->examined)
            continue;
        /* Short of a deadlock, the lock is only known to have stayed put until the last look. */
        if (waiter->deadlocked ? observer->now - waiter->since >= limit
                               : wait_kind_is_lock(waiter->finding.kind) &&
                                     waiter->looked - waiter->since >= limit)
            return true;
    }
    return false;
}
