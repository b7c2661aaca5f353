#include "sampler/rounds/round.h"

#include "base/clock.h"
#include "sampler/record/pipeline_queue.h"
#include "sampler/rounds/look.h"
#include "sampler/rounds/refusals.h"
#include "sampler/rounds/visit.h"
#include "sampler/target/live/orphans.h"

#include <sys/param.h>

/* A process's CPU clock lags a running thread by up to a scheduler tick, so it would hide short
 * bursts. It is trusted only for threads that have been idle this long, in a large process. */
#define WARM_FOR (10 * NS_PER_SECOND)
#define FULL_SCAN_INTERVAL NS_PER_SECOND
/* Reading the clock walks every thread in the kernel. While the cold ones stay quiet, it gets one
 * part in TIME_PER_CLOCK_COST of a core. */
#define QUIET_AFTER NS_PER_SECOND
#define LONGEST_CLOCK_INTERVAL (100 * NS_PER_MS)
enum { TIME_PER_CLOCK_COST = 500 };
#define VISITED_FOR (100 * NS_PER_MS)
/* A thread that is woken shows in no mark until it gets a CPU, so after a wait this long, held
 * threads are read for a while. */
#define NOTABLE_CPU_WAIT (500 * NS_PER_US)
#define CROWDED_FOR (3 * NS_PER_SECOND)
#define ORPHAN_SEARCH_INTERVAL (50 * NS_PER_MS)
#define LONGEST_LAST_WAIT (4 * NS_PER_MS)
enum { SMALL_PROCESS = 32, LOOKS_BETWEEN_SERVING = 4, READS_BETWEEN_SERVING = 64 };

struct round {
    struct targets *targets;
    int64_t now;
    struct id_array to_look_at, new_to_visit, to_visit, children;
    struct error *error;
};

/* A thread that stopped late must not wait for the end of a long round. An engine that stays
 * attached can remove processes as it serves, so it is served only between rounds. */
static void serve_briefly(struct round *round)
{
    struct engine *engine = round->targets->engine;
    if (!round->error && !engine->ops->stays_attached)
        round->error = engine->ops->serve(engine, 0);
}

static void tally_time(struct round *round, struct target_thread *thread)
{
    struct targets *targets = round->targets;
    struct run_mark added = cpu_account_update(&thread->account, &thread->mark, round->now);
    thread->recent_runs = added.run_count;
    if (thread->process->related)
        return;
    targets->cpu.run_time += added.run_time;
    targets->cpu.wait_time += added.wait_time;
    if (added.wait_time > NOTABLE_CPU_WAIT)
        thread->process->crowded_until = round->now + CROWDED_FOR;
}

/* Such a thread is looked at during a visit, whether it has run or not. Were that to depend on what
 * it is doing now, the start of its bursts would never be seen. */
static bool is_visited(const struct round *round, struct target_thread *thread)
{
    return thread->last_run && round->now - thread->last_run < VISITED_FOR && !thread->requested &&
           !targets_is_new(round->targets, thread) &&
           stop_policy_wants_visit(round->targets, thread, round->now);
}

static bool follows_children(const struct targets *targets, const struct target_process *process)
{
    return targets->settings->targets.follow_children && !process->related &&
           !targets->engine->ops->stays_attached;
}

static void list_children(struct round *round, struct target_thread *thread)
{
    thread->listed_mark = thread->mark;
    kept_files_children(&thread->files, &round->children);
}

static void keep_holding(struct round *round, struct target_thread *thread)
{
    /* Its sample can be from later in a round than its listing, with a fork in between. */
    if (follows_children(round->targets, thread->process) &&
        !run_mark_unchanged(&thread->listed_mark, &thread->mark))
        list_children(round, thread);
    if (thread->held_state == 'R' && !thread->process->related)
        round->targets->cpu.waiting += round->targets->round_count;
    else if (round->now < thread->process->crowded_until)
        look_for_wakeup(round->targets, thread);
    if (thread->held_state != 'R' && is_visited(round, thread))
        ARRAY_PUSH(&round->to_visit, thread->tid);
}

static bool is_just_added(const struct target_thread *thread)
{
    return thread->first_mark.run_count && !thread->mark.run_count && !thread->counted_to;
}

static void read_mark(struct round *round, struct target_thread *thread)
{
    struct run_mark before = thread->mark;
    if (thread->gone)
        return;
    if (is_just_added(thread)) {
        thread->mark = thread->first_mark;
    } else if (!kept_files_run_mark(&thread->files, &thread->mark)) {
        targets_drop_thread(round->targets, thread);
        return;
    }
    if (thread->zombie)
        return;
    tally_time(round, thread);
    if (run_mark_unchanged(&thread->held_mark, &thread->mark)) {
        keep_holding(round, thread);
        return;
    }
    if (thread->cold)
        thread->process->cold_thread_ran_at = round->now;
    if (before.run_count && !thread->files.keep_all)
        kept_files_keep_all(&thread->files, true);
    if (before.run_count)
        thread->last_run = round->now;
    ARRAY_PUSH(&round->to_look_at, thread->tid);
}

/* Results of read_process_clock that are no time. */
enum { CLOCK_UNKNOWN = -1, CLOCK_NOT_DUE = -2 };

/* The time before which its clock is not read; 0 if it is read in each round. */
static int64_t clock_rests_until(const struct target_process *process, int64_t now)
{
    bool is_quiet = process->next_full_scan && now - process->cold_thread_ran_at > QUIET_AFTER;
    return is_quiet ? process->next_clock_reading : 0;
}

static int64_t read_process_clock(const struct round *round, struct target_process *process)
{
    if (process->threads.count <= SMALL_PROCESS)
        return CLOCK_UNKNOWN;
    if (round->now < clock_rests_until(process, round->now))
        return CLOCK_NOT_DUE;
    struct timespec time;
    clockid_t clock;
    int64_t start = clock_monotonic();
    if (clock_getcpuclockid(process->pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return CLOCK_UNKNOWN;
    int64_t rest = (clock_monotonic() - start) * TIME_PER_CLOCK_COST;
    process->next_clock_reading = round->now + MIN(rest, LONGEST_CLOCK_INTERVAL);
    return ns_from_timespec(time);
}

/* While no thread runs, none can move, begin, end or exec. */
static bool is_dormant(const struct target_process *process, int64_t run_time)
{
    return !process->warm.count && process->next_full_scan && run_time != CLOCK_UNKNOWN &&
           (run_time == CLOCK_NOT_DUE || run_time == process->scanned_run_time);
}

/* The marks are read after the clock, so this is at most the time of cold and unknown threads.
 * The time in a stand-in for schedstat is too coarse to explain any. */
static int64_t unexplained_time(const struct target_process *process, int64_t run_time)
{
    uint64_t known = process->cold_run_time;
    ARRAY_FOR_EACH(thread, &process->warm)
        known += (*thread)->gone || (*thread)->mark.source != RUN_MARK_SCHEDSTAT
                     ? 0
                     : (*thread)->mark.run_time;
    return run_time - (int64_t)known;
}

static void sort_warm_from_cold(struct round *round, struct target_process *process)
{
    bool large = process->threads.count > SMALL_PROCESS;
    ARRAY_FOR_EACH(slot, &process->threads) {
        struct target_thread *thread = *slot;
        bool idle = !thread->last_run || round->now - thread->last_run > WARM_FOR;
        bool settled = thread->zombie || run_mark_unchanged(&thread->held_mark, &thread->mark);
        thread->cold = large && idle && settled && thread->held_state != 'R';
        if (idle && thread->files.keep_all)
            kept_files_keep_all(&thread->files, false);
    }
    targets_sweep(process);
}

static bool needs_full_scan(const struct round *round, const struct target_process *process,
                            int64_t run_time)
{
    if (!process->next_full_scan || run_time == CLOCK_NOT_DUE)
        return !process->next_full_scan;
    bool has_cold = process->warm.count < process->threads.count;
    return round->now >= process->next_full_scan ||
           (has_cold && (run_time == CLOCK_UNKNOWN ||
                         unexplained_time(process, run_time) > process->departed_run_time));
}

/* Returns whether the cold threads were read too. */
static bool find_threads_that_ran(struct round *round, struct target_process *process,
                                  int64_t run_time)
{
    for (size_t i = 0; i < process->warm.count; i++) {
        read_mark(round, process->warm.items[i]);
        if (i % READS_BETWEEN_SERVING == READS_BETWEEN_SERVING - 1)
            serve_briefly(round);
    }
    bool full_scan = needs_full_scan(round, process, run_time);
    for (size_t i = 0; full_scan && i < process->threads.count; i++) {
        if (process->threads.items[i]->cold)
            read_mark(round, process->threads.items[i]);
        if (i % READS_BETWEEN_SERVING == READS_BETWEEN_SERVING - 1)
            serve_briefly(round);
    }
    return full_scan;
}

static void look_or_put_off(struct round *round, struct target_thread *thread)
{
    struct targets *targets = round->targets;
    if (!look_is_due(targets, thread))
        return;
    bool is_put_off = thread->awaits_visit || is_visited(round, thread);
    if (!is_put_off)
        look_at_thread(targets, thread, round->now);
    if (thread->awaits_visit && targets_is_new(targets, thread)) {
        ARRAY_PUSH(&round->new_to_visit, thread->tid);
    } else if (is_put_off || thread->awaits_visit) {
        stop_policy_watch(targets, thread, round->now);
        ARRAY_PUSH(&round->to_visit, thread->tid);
    }
}

static void look_at_those_that_ran(struct round *round, struct target_process *process)
{
    struct targets *targets = round->targets;
    bool follow = follows_children(targets, process);
    for (size_t i = 0; i < round->to_look_at.count; i++) {
        struct target_thread *thread = targets_thread(targets, round->to_look_at.items[i]);
        if (!thread)
            continue;
        look_or_put_off(round, thread);
        if (follow)
            list_children(round, thread);
        if (i % LOOKS_BETWEEN_SERVING == 0)
            serve_briefly(round);
    }
    round->to_look_at.count = 0;
}

static bool thread_count_differs(const struct target_process *process)
{
    return process->has_gone_threads || !process->threads.count ||
           proc_count_threads(process->handle) != process->threads.count;
}

/* Each is looked at while the kernel's structures for it are still in the processor's cache. */
static void add_new_threads(struct round *round, struct target_process *process)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    if (thread_count_differs(process))
        target_list_threads(process->handle, &tids);
    ARRAY_FOR_EACH(tid, &tids) {
        size_t known = process->threads.count;
        targets_add_thread(round->targets, process, *tid);
        if (process->threads.count > known)
            read_mark(round, process->threads.items[known]);
        if (round->to_look_at.count == LOOKS_BETWEEN_SERVING)
            look_at_those_that_ran(round, process);
    }
    look_at_those_that_ran(round, process);
}

static bool has_live_thread(const struct target_process *process)
{
    ARRAY_FOR_EACH(thread, &process->threads) {
        if (!(*thread)->zombie)
            return true;
    }
    return false;
}

static void visit_process(struct round *round, struct target_process *process)
{
    struct targets *targets = round->targets;
    int64_t run_time = read_process_clock(round, process);
    if (is_dormant(process, run_time))
        return;
    bool engine_follows = targets_engine_follows(targets, process);
    if (!engine_follows && !target_is_current(process->handle) &&
        !targets_reopen_process(targets, process))
        return;

    bool full_scan = find_threads_that_ran(round, process, run_time);
    look_at_those_that_ran(round, process);
    add_new_threads(round, process);

    if (full_scan) {
        sort_warm_from_cold(round, process);
        process->next_full_scan = round->now + FULL_SCAN_INTERVAL;
        process->scanned_run_time = run_time;
        int64_t departed = unexplained_time(process, run_time);
        if (departed > process->departed_run_time)
            process->departed_run_time = departed;
    } else if (process->has_gone_threads) {
        targets_sweep(process);
    }
    if (!engine_follows && !has_live_thread(process) && proc_process_has_ended(process->handle))
        targets_remove_process(targets, process);
}

int64_t round_empty_until(const struct targets *targets, int64_t now)
{
    int64_t until = targets->processes ? INT64_MAX : 0;
    for (const struct target_process *process = targets->processes; process && until;
         process = process->hh.next) {
        bool is_cold = !process->warm.count && process->threads.count > SMALL_PROCESS;
        until = MIN(until, is_cold ? clock_rests_until(process, now) : 0);
    }
    return until;
}

void round_take_empty(struct targets *targets, uint32_t count, int64_t time)
{
    struct round_record record = {clock_to_unix(time), count};
    pipeline_post_record(targets->pipeline, &(struct record){RECORD_ROUND, .round = record});
    targets->total += count;
    targets->round_count = count;
}

static bool adopt_child(struct targets *targets, pid_t pid)
{
    const struct target_process *known = targets_process(targets, pid);
    if (known && !known->related)
        return false;
    struct target_process *child = targets_open_process(targets, pid, false);
    /* One that was there before us is as likely to last as its parent. */
    if (child && targets->total == targets->round_count && !targets->launched)
        child->early_listings = 0;
    return child != NULL;
}

/* A daemon's parent is gone before any round could list its children. */
static void adopt_orphans(struct round *round)
{
    struct targets *targets = round->targets;
    if (!targets->launched || round->now < targets->next_orphan_search ||
        targets->engine->ops->stays_attached)
        return;
    targets->next_orphan_search = round->now + ORPHAN_SEARCH_INTERVAL;
    orphans_list(targets->launched, &round->children);
    ARRAY_FOR_EACH(orphan, &round->children)
        adopt_child(targets, *orphan);
}

struct error *round_take(struct targets *targets, uint32_t count)
{
    struct round round = {.targets = targets, .now = clock_monotonic()};
    round_take_empty(targets, count, round.now);
    adopt_orphans(&round);
    refusals_retry(targets, round.now);

    /* By pid, since a visit can add and remove processes. Children join the same round. */
    CLEANUP_ARRAY struct id_array pids = {0};
    for (struct target_process *process = targets->processes; process; process = process->hh.next)
        ARRAY_PUSH(&pids, process->pid);
    for (size_t i = 0; i < pids.count; i++) {
        struct target_process *process = targets_process(targets, pids.items[i]);
        round.children.count = 0;
        if (process)
            visit_process(&round, process);
        ARRAY_FOR_EACH(child, &round.children) {
            if (adopt_child(targets, *child))
                ARRAY_PUSH(&pids, *child);
        }
    }
    if (!round.error)
        round.error = visit_threads(targets, &round.new_to_visit, VISIT_HURRIED);
    if (!round.error)
        round.error = visit_threads(targets, &round.to_visit, VISIT_CALM);
    pipeline_end_round(targets->pipeline);
    ARRAY_DEINIT(&round.to_look_at);
    ARRAY_DEINIT(&round.new_to_visit);
    ARRAY_DEINIT(&round.to_visit);
    ARRAY_DEINIT(&round.children);
    return round.error;
}

struct error *round_await_answers(struct targets *targets)
{
    CLEANUP_ARRAY struct id_array to_visit = {0};
    for (int64_t wait = LONGEST_LAST_WAIT / 32; wait <= LONGEST_LAST_WAIT; wait *= 2) {
        bool is_owed = false;
        for (struct target_thread *thread = targets->threads; thread; thread = thread->hh.next) {
            is_owed |= thread->requested;
            if (thread->awaits_visit)
                ARRAY_PUSH(&to_visit, thread->tid);
        }
        if (!is_owed)
            break;
        TRY(visit_threads(targets, &to_visit, VISIT_HURRIED));
        TRY(targets->engine->ops->serve(targets->engine, clock_monotonic() + wait));
    }
    return NULL;
}

void round_apply_feedback(struct targets *targets)
{
    const struct feedback *feedback = pipeline_take_feedback(targets->pipeline);
    ARRAY_FOR_EACH(outcome, &feedback->outcomes) {
        struct target_thread *thread = targets_thread(targets, outcome->tid);
        if (!thread)
            continue;
        stack_plan_learn(&thread->plan, outcome);
        stop_policy_learn(thread, outcome);
        if (outcome->wants_listings)
            thread->process->early_listings = EARLY_LISTINGS;
    }
    ARRAY_FOR_EACH(plans, &feedback->heap_plans) {
        struct target_thread *thread = targets_thread(targets, plans->tid);
        if (!thread)
            continue;
        thread->has_heap_plan = true;
        thread->heap_plan = plans->own;
        thread->process->first_heap_plan = plans->for_new_threads;
    }
    ARRAY_FOR_EACH(pid, &feedback->processes_to_watch)
        targets_open_process(targets, *pid, true);
}

void round_forget_holds(struct targets *targets)
{
    for (struct target_thread *thread = targets->threads; thread; thread = thread->hh.next) {
        thread->held_mark = thread->mark = (struct run_mark){0};
        thread->process->next_full_scan = 0;
    }
}

void round_close_requests(struct targets *targets)
{
    for (struct target_thread *thread = targets->threads; thread; thread = thread->hh.next) {
        if (thread->requested)
            look_after_request(targets, thread);
    }
}
