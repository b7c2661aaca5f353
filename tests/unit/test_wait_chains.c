/* The rules of the verdict, on threads that are made up here. */
#include "tests/support/test.h"

#include "base/cleanup.h"
#include "base/random.h"
#include "format/wait_chains.h"

enum { PID = 1, MOST_THREADS = 12 };

/* A thread's id is its place in the list, from 1. It has waited for a second. */
struct made_up {
    struct wait_record wait;
    pid_t holders[3];
    pid_t pid; /* PID, unless given; then a child of PID */
    bool runs, in_knot, internal, just_began;
    bool briefly; /* it has waited for all of a short look */
};

static void judge_into(struct wait_chains *chains, struct made_up *threads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct made_up *thread = &threads[i];
        thread->wait.holders.ids = thread->holders;
        while (thread->holders[thread->wait.holders.count])
            thread->wait.holders.count++;
        ARRAY_PUSH(&chains->facts,
                   (struct thread_facts){
                       .pid = thread->pid ? thread->pid : PID,
                       .tid = (pid_t)i + 1,
                       .parent = thread->pid ? PID : 0,
                       .state = thread->runs ? 'R' : 'S',
                       .wait = thread->runs ? NULL : &thread->wait,
                       .still = thread->just_began || thread->briefly ? 0 : NS_PER_SECOND,
                       .stuck = !thread->just_began,
                       .working = thread->runs,
                       .in_knot = thread->in_knot,
                       .internal = thread->internal,
                   });
    }
    wait_chains_judge(chains);
}

/* "blocked/inferred idle" */
static const char *verdicts(struct made_up *threads, size_t count)
{
    CLEANUP(wait_chains_deinit) struct wait_chains chains = {0};
    judge_into(&chains, threads, count);
    const char *text = "";
    for (size_t i = 0; i < count; i++) {
        const struct thread_judgement *judged = &chains.judged[i];
        bool hung = verdict_is_hang(judged->verdict);
        text = test_format("%s%s%s%s%s", text, i ? " " : "", verdict_name(judged->verdict),
                           hung ? "/" : "", hung ? certainty_name(judged->certainty) : "");
    }
    return text;
}

#define EXPECT(expected, ...)                                                  \
    do {                                                                       \
        struct made_up threads_[] = {__VA_ARGS__};                             \
        assert_string_equal(verdicts(threads_, COUNT_OF(threads_)), expected); \
    } while (0)
#define WAITS(which, ...) .wait = {.kind = WAIT_##which, __VA_ARGS__}

static const struct made_up runner = {.runs = true}, poller = {WAITS(EPOLL)};

static void a_deadlock_is_as_sure_as_its_least_sure_holder(UNUSED void **state)
{
    EXPECT("deadlock/proved deadlock/proved", {WAITS(MUTEX), {2}, .in_knot = true},
           {WAITS(MUTEX), {1}, .in_knot = true});
    EXPECT("deadlock/inferred deadlock/inferred", {WAITS(MUTEX), {2}, .in_knot = true},
           {WAITS(MUTEX, .holders_inferred = true), {1}, .in_knot = true});
}

static void one_stuck_reader_is_enough_for_a_writer(UNUSED void **state)
{
    EXPECT("deadlock/proved progress deadlock/proved",
           {WAITS(RWLOCK, .needs_all_holders = true), {2, 3}, .in_knot = true}, runner,
           {WAITS(MUTEX), {1}, .in_knot = true});
}

static void a_lock_is_as_surely_stuck_as_its_holder(UNUSED void **state)
{
    EXPECT("blocked/inferred idle", {WAITS(MUTEX), {2}}, poller);
    EXPECT("blocked/suspected idle", {WAITS(MUTEX), {2}}, {WAITS(SLEEP)});
    EXPECT("blocked/inferred idle progress", {WAITS(MUTEX), {2}},
           {WAITS(PIPE, .access = ACCESS_READ, .holders_are_processes = true), {3}},
           {.runs = true, .pid = 3});
    EXPECT("blocked/suspected idle idle", {WAITS(MUTEX), {2}}, {WAITS(JOIN), {3}}, {WAITS(SLEEP)});
    EXPECT("blocked/suspected progress", {WAITS(RUNTIME, .timed = true), {2}}, runner);
    EXPECT("progress progress", {WAITS(RUNTIME, .timed = true), {2}, .just_began = true}, runner);
    EXPECT("blocked/suspected idle", {WAITS(MUTEX)}, poller);
}

static void a_short_look_proves_nothing_beside_threads_that_move(UNUSED void **state)
{
    const struct made_up waiter = {WAITS(MUTEX), {2}, .briefly = true};
    EXPECT("blocked/inferred idle", waiter, poller);
    EXPECT("progress idle", waiter, {WAITS(SLEEP), .just_began = true});
    EXPECT("progress progress", {WAITS(RWLOCK), .briefly = true}, runner);
}

static void a_result_shares_the_fate_of_its_holder(UNUSED void **state)
{
    const struct made_up waiter = {WAITS(FUTURE, .purpose = PURPOSE_RESULT), {2}};
    EXPECT("idle progress", waiter, runner);
    EXPECT("idle idle", waiter, poller);
    EXPECT("blocked/inferred blocked/inferred idle", waiter, {WAITS(MUTEX), {3}}, poller);
}

static void a_result_with_no_holder_needs_a_thread_that_could_give_it(UNUSED void **state)
{
    const struct made_up waiter = {WAITS(FUTURE)};
    EXPECT("idle progress", waiter, runner);
    EXPECT("idle idle", waiter, poller);
    EXPECT("idle idle", waiter, {WAITS(SLEEP)});
    EXPECT("idle", {WAITS(FUTURE, .timed = true)});
    EXPECT("blocked/inferred idle", waiter, {WAITS(QUEUE, .purpose = PURPOSE_WORK)});
    EXPECT("blocked/suspected idle", waiter,
           {WAITS(QUEUE, .purpose = PURPOSE_WORK, .timed = true)});
    EXPECT("blocked/suspected idle", waiter, {WAITS(SIGNAL)});
}

static void a_forsaken_wait_is_blocked_while_others_serve(UNUSED void **state)
{
    EXPECT("progress blocked/inferred", runner, {WAITS(QUEUE, .purpose = PURPOSE_FORSAKEN)});
    EXPECT("progress abandoned-lock/inferred", runner, {WAITS(MUTEX, .purpose = PURPOSE_FORSAKEN)});
}

static void a_runtimes_threads_count_only_as_a_cause(UNUSED void **state)
{
    EXPECT("idle idle idle", poller, {.runs = true, .internal = true},
           {WAITS(MUTEX), {1}, .internal = true});
    EXPECT("blocked/inferred idle", {WAITS(CONDVAR, .purpose = PURPOSE_RESULT)},
           {WAITS(SLEEP), .internal = true});
    EXPECT("idle idle", {WAITS(SEMAPHORE)}, {WAITS(SLEEP), .internal = true});
    EXPECT("blocked/suspected progress", {WAITS(RUNTIME), {2}}, {.runs = true, .internal = true});
}

static void a_wait_that_will_end_by_itself_is_no_hang(UNUSED void **state)
{
    const struct made_up parent = {WAITS(CHILD, .holders_are_processes = true), {2}};
    EXPECT("idle idle", parent, {WAITS(SLEEP, .timeout = 5 * NS_PER_SECOND), .pid = 2});
    EXPECT("progress progress", parent, {.runs = true, .pid = 2});
    EXPECT("blocked/inferred blocked/inferred", parent, {WAITS(CONDVAR), .pid = 2});
    EXPECT("idle", {WAITS(SEMAPHORE, .timer_may_end = true)});
}

static void a_quiet_socket_is_blocked_only_with_evidence(UNUSED void **state)
{
#define READS(...) WAITS(SOCKET, .access = ACCESS_READ, .has_queues = true, __VA_ARGS__)
#define ASKED(ms) READS(.unanswered = true, .silent = (ms)*NS_PER_MS, .holders_are_processes = true)
    EXPECT("idle", {READS(.silent = 45 * NS_PER_SECOND)});
    EXPECT("progress", {ASKED(100)});
    EXPECT("blocked/suspected", {ASKED(45000), .just_began = true});
    const struct made_up napper = {WAITS(SLEEP, .timeout = 3 * NS_PER_SECOND), .pid = 2};
    EXPECT("idle idle", {ASKED(2000), {2}}, napper);
    EXPECT("blocked/suspected idle", {ASKED(4000), {2}}, napper);
}

static struct made_up random_thread(uint64_t *seed, pid_t count)
{
    struct made_up thread = {
        .wait = {.kind = (enum wait_kind)random_below(seed, WAIT_KIND_COUNT),
                 .access = (enum wait_access)random_below(seed, ACCESS_OPEN + 1),
                 .purpose = (enum wait_purpose)random_below(seed, PURPOSE_FORSAKEN + 1),
                 .address = random_below(seed, 2),
                 .timed = !random_below(seed, 4),
                 .unanswered = !random_below(seed, 8),
                 .needs_all_holders = !random_below(seed, 4),
                 .holders_are_processes = !random_below(seed, 4)},
        .pid = (pid_t)random_below(seed, 3),
        .runs = !random_below(seed, 8),
        .internal = !random_below(seed, 6),
        .just_began = !random_below(seed, 8),
    };
    thread.in_knot = !thread.runs && !random_below(seed, 3);
    for (size_t i = random_below(seed, 3); i-- > 0;)
        thread.holders[i] = 1 + (pid_t)random_below(seed, (uint64_t)count + 1);
    return thread;
}

/* The views follow `next` and `root` with no checks of their own. */
static void every_chain_ends_at_its_root_or_in_a_cycle(UNUSED void **state)
{
    uint64_t seed = 15;
    for (int trial = 0; trial < 20000; trial++) {
        struct made_up threads[MOST_THREADS];
        size_t count = 1 + random_below(&seed, MOST_THREADS), in_cycles = 0, deadlocked = 0;
        for (size_t i = 0; i < count; i++)
            threads[i] = random_thread(&seed, (pid_t)count);
        CLEANUP(wait_chains_deinit) struct wait_chains chains = {0};
        judge_into(&chains, threads, count);
        ARRAY_FOR_EACH(cycle, &chains.cycles) {
            in_cycles += cycle->count;
            for (size_t i = 0; i < cycle->count; i++)
                require(chains.judged[cycle->items[i]].next ==
                        cycle->items[(i + 1) % cycle->count]);
        }
        for (uint32_t i = 0; i < count; i++) {
            const struct thread_judgement *judged = &chains.judged[i];
            deadlocked += judged->verdict == VERDICT_DEADLOCK;
            if (judged->verdict == VERDICT_BLOCKED)
                require(judged->root < count && judged->certainty != CERTAINTY_PROVED);
            if (judged->root != i || judged->next == NO_THREAD)
                continue;
            uint32_t at = judged->next;
            for (size_t step = 0; at != i; step++) {
                require(step < count && at != NO_THREAD);
                at = chains.judged[at].next;
            }
        }
        assert_int_equal(in_cycles, deadlocked);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_deadlock_is_as_sure_as_its_least_sure_holder),
        TEST(one_stuck_reader_is_enough_for_a_writer),
        TEST(a_lock_is_as_surely_stuck_as_its_holder),
        TEST(a_short_look_proves_nothing_beside_threads_that_move),
        TEST(a_result_shares_the_fate_of_its_holder),
        TEST(a_result_with_no_holder_needs_a_thread_that_could_give_it),
        TEST(a_forsaken_wait_is_blocked_while_others_serve),
        TEST(a_runtimes_threads_count_only_as_a_cause),
        TEST(a_wait_that_will_end_by_itself_is_no_hang),
        TEST(a_quiet_socket_is_blocked_only_with_evidence),
        TEST(every_chain_ends_at_its_root_or_in_a_cycle),
    };
    return RUN_TESTS(tests);
}
