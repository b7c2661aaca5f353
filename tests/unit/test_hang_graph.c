/* The inquiry into waits and the proof of a deadlock, on processes that are made up. */
#include "base/random.h"
#include "sampler/inspect/wait/graph.h"
#include "sampler/inspect/wait/observer.h"
#include "tests/support/made_up_system.h"
#include "tests/support/test.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>

enum {
    LOCKS = MADE_UP_MEMORY,
    DESCRIPTOR_OF_THREAD = MADE_UP_MEMORY + 0x1000,
    SHARED_LOCKS = MADE_UP_MEMORY + MADE_UP_MEMORY_SIZE / 2,
};

struct kind_of_target {
    enum machine machine;
    bool has_host;
};

static const struct kind_of_target live_64 = {MACHINE_X86_64, true}, live_32 = {MACHINE_I386, true},
                                   core_64 = {MACHINE_X86_64, false},
                                   core_32 = {MACHINE_I386, false};

/* Sets of threads have a bit for each index in made_up.threads. */
static struct wait_graph graph;
static struct graph_thread nodes[MADE_UP_LIMIT];
static size_t wait_records;
static int64_t last_since;
static unsigned recorded_deadlock;

static size_t index_of(const struct made_up_thread *thread)
{
    return (size_t)(thread - made_up.threads.items);
}

static struct error *accept_record(UNUSED void *context, const struct record *record)
{
    wait_records += record->kind == RECORD_WAIT;
    if (record->kind == RECORD_WAIT)
        last_since = record->wait.since;
    if (record->kind != RECORD_DEADLOCK)
        return NULL;
    recorded_deadlock = 0;
    for (size_t i = 0; i < record->deadlock.threads.count; i++)
        recorded_deadlock |=
            1U << (wait_graph_find_thread(&graph, record->deadlock.threads.ids[i]) - nodes);
    return NULL;
}

static void start_afresh(void)
{
    while (graph.threads)
        wait_graph_remove_thread(&graph, graph.threads);
    wait_graph_deinit(&graph);
    graph = (struct wait_graph){.sink = {accept_record, NULL}};
    memset(nodes, 0, sizeof nodes);
    wait_records = recorded_deadlock = 0;
    made_up_reset();
}

static struct made_up_thread *start_process(pid_t pid, const struct kind_of_target *kind)
{
    return made_up_thread(made_up_process(pid, kind->machine, kind->has_host), pid);
}

static const struct wait_record *sample_at(const struct made_up_thread *thread, int64_t time,
                                           uint64_t runs)
{
    struct graph_thread *node = &nodes[index_of(thread)];
    struct snapshot snapshot = made_up_sample(thread);
    snapshot.time = time;
    snapshot.mark.run_count += runs;
    if (!node->process)
        wait_graph_add_thread(&graph, node, &thread->process->target, thread->tid);
    wait_graph_take_sample(&graph, node, &snapshot, false);
    graph.host_cache.needed = graph.host_cache.wanted = clock_unix();
    if (node->blocked)
        wait_graph_examine(&graph, node);
    return &node->finding.wait;
}

static const struct wait_record *look_at(const struct made_up_thread *thread)
{
    return sample_at(thread, clock_unix(), 0);
}

static void look_at_all(void)
{
    for (size_t i = 0; i < made_up.threads.count; i++)
        look_at(&made_up.threads.items[i]);
}

static unsigned find_deadlocked(void)
{
    unsigned threads = 0;
    bool proved = wait_graph_search_deadlock(&graph) == DEADLOCK_PROVED;
    for (size_t i = 0; i < made_up.threads.count; i++)
        threads |= (unsigned)nodes[i].deadlocked << i;
    if (proved)
        assert_int_equal(recorded_deadlock, threads);
    return threads;
}

static unsigned look_for_deadlock(void)
{
    look_at_all();
    return find_deadlocked();
}

static void assert_held_by(const struct wait_record *wait, enum wait_kind kind, pid_t holder)
{
    assert_string_equal(wait_kind_name(wait->kind), wait_kind_name(kind));
    assert_int_equal(wait->holders.count, holder != 0);
    assert_int_equal(wait->holders.count ? wait->holders.ids[0] : 0, holder);
}

enum { TIMED = 1, SHARED = 2, INHERITS = 4 };

/* A pthread_mutex_t of its own for each waiter. Returns its address. */
static uint64_t write_mutex(const struct made_up_thread *waiter, pid_t owner, unsigned flags)
{
    uint64_t address = (flags & SHARED ? SHARED_LOCKS : LOCKS) + 64 * index_of(waiter);
    uint32_t kind = (flags & SHARED ? 128 : 0) | (flags & INHERITS ? 32 : 0);
    bool wide = waiter->process->target.machine == MACHINE_X86_64;
    uint32_t mutex[] = {flags & INHERITS ? FUTEX_WAITERS | (uint32_t)owner : 2, 0, (uint32_t)owner,
                        wide ? 1 : kind, wide ? kind : 1};
    made_up_write(waiter->process, address, mutex, sizeof mutex);
    return address;
}

static uint64_t lock_mutex(struct made_up_thread *waiter, pid_t owner, unsigned flags)
{
    uint64_t address = write_mutex(waiter, owner, flags);
    uint64_t command = flags & INHERITS ? FUTEX_LOCK_PI : FUTEX_WAIT;
    MADE_UP_CALL(waiter, "futex", address, command | (flags & SHARED ? 0 : FUTEX_PRIVATE_FLAG), 2,
                 flags & TIMED);
    return address;
}

static void join(struct made_up_thread *waiter, pid_t tid)
{
    uint64_t descriptor = DESCRIPTOR_OF_THREAD + 0x300 * index_of(waiter);
    uint64_t id = descriptor + (waiter->process->target.machine == MACHINE_X86_64 ? 0x2d0 : 0x68);
    made_up_write(waiter->process, descriptor, &descriptor, sizeof descriptor);
    made_up_write(waiter->process, id, &tid, sizeof tid);
    MADE_UP_CALL(waiter, "futex", id, FUTEX_WAIT_BITSET, (uint64_t)tid);
}

/* The writers are a bit for each index in made_up.processes. */
static void read_pipe(struct made_up_thread *reader, unsigned writers)
{
    made_up_open(reader->process->target.pid, reader->tid, (uint64_t)reader->tid, ACCESS_READ);
    for (size_t i = 0; i < made_up.processes.count; i++) {
        if (writers >> i & 1)
            made_up_open(made_up.processes.items[i].target.pid, 1000 + reader->tid,
                         (uint64_t)reader->tid, ACCESS_WRITE);
    }
    MADE_UP_CALL(reader, "read", (uint64_t)reader->tid);
}

static void mutexes_and_joins_make_a_deadlock(void **state)
{
    start_afresh();
    struct made_up_thread *first = start_process(10, *state);
    struct made_up_thread *second = made_up_thread(first->process, 11),
                          *third = made_up_thread(first->process, 12);
    made_up_thread(first->process, 13);
    join(first, 11);
    uint64_t mutex = lock_mutex(second, 12, 0);
    lock_mutex(third, 11, 0);
    assert_held_by(look_at(first), WAIT_JOIN, 11);
    const struct wait_record *wait = look_at(second);
    assert_held_by(wait, WAIT_MUTEX, 12);
    assert_int_equal(wait->address, mutex);
    assert_int_equal(wait->unseen, UNSEEN_NONE);
    assert_int_equal(find_deadlocked(), 0);
    assert_int_equal(look_for_deadlock(), 07);
    assert_int_equal(wait_graph_search_deadlock(&graph), DEADLOCK_NOTHING_NEW);

    lock_mutex(third, 11, TIMED);
    assert_int_equal(look_for_deadlock(), 0);
    lock_mutex(third, 13, 0);
    assert_int_equal(look_for_deadlock(), 0);
}

static void an_owner_that_has_ended_is_gone(void **state)
{
    start_afresh();
    struct made_up_thread *waiter = start_process(10, *state);
    lock_mutex(waiter, 99, 0);
    const struct wait_record *wait = look_at(waiter);
    assert_held_by(wait, WAIT_MUTEX, 0);
    assert_int_equal(wait->gone_holder, 99);
}

/* The first has a zero on its stack in place of the mutex, as glibc leaves it after EDEADLK. */
static void a_refused_mutex_is_found_again_in_a_core(void **state)
{
    start_afresh();
    struct made_up_thread *refused = start_process(10, *state);
    lock_mutex(made_up_thread(refused->process, 11), 10, INHERITS);
    uint64_t mutex = write_mutex(refused, 11, INHERITS);
    MADE_UP_CALL(refused, "futex", DESCRIPTOR_OF_THREAD + 16, FUTEX_WAIT_BITSET_PRIVATE, 0);
    refused->position.sp = DESCRIPTOR_OF_THREAD;
    assert_int_equal(look_at(refused)->address, mutex);
    assert_int_equal(look_for_deadlock(), 03);
}

static void a_record_is_written_only_for_news(UNUSED void **state)
{
    start_afresh();
    struct made_up_thread *waiter = start_process(10, &live_64);
    made_up_thread(waiter->process, 11);
    made_up_thread(waiter->process, 12);
    lock_mutex(waiter, 11, 0);
    int64_t since = look_at(waiter)->since;
    wait_graph_examine(&graph, &nodes[0]);
    assert_int_equal(wait_records, 1);

    WAIT_UNTIL(clock_unix() > since);
    write_mutex(waiter, 12, 0);
    wait_graph_examine(&graph, &nodes[0]);
    assert_int_equal(wait_records, 2);
    assert_held_by(&nodes[0].finding.wait, WAIT_MUTEX, 12);
    assert_true(nodes[0].finding.wait.since > since);
}

static void a_thread_that_may_have_run_spoils_the_proof(UNUSED void **state)
{
    enum { NOTHING, RAN, WOKEN, RAN_AFTER_ITS_EDGE, NO_MARKS, RELEASED, CASES };
    for (int change = NOTHING; change < CASES; change++) {
        start_afresh();
        struct made_up_thread *first = start_process(10, &live_64);
        struct made_up_thread *second = made_up_thread(first->process, 11);
        /* Only the second's edge is in memory, and it is read after the first's. */
        read_pipe(first, 01);
        lock_mutex(second, 10, 0);
        if (change == NO_MARKS)
            first->mark = (struct run_mark){0};
        look_at_all();
        first->mark.run_count += change == RAN;
        first->position.running = change == WOKEN;
        made_up.runs_at_next_read = change == RAN_AFTER_ITS_EDGE ? first : NULL;
        if (change == RELEASED)
            write_mutex(second, 0, 0);
        if (find_deadlocked() != (change == NOTHING ? 03 : 0))
            test_fail("wrong in case %d", change);
    }
}

static void a_pipe_needs_every_writer_in_sight(UNUSED void **state)
{
    start_afresh();
    struct made_up_thread *parent = start_process(10, &live_64),
                          *child = start_process(20, &live_64);
    child->process->parent = 10;
    MADE_UP_CALL(parent, "wait4", UINT32_MAX);
    read_pipe(child, 01);
    assert_held_by(look_at(parent), WAIT_CHILD, 20);
    assert_held_by(look_at(child), WAIT_PIPE, 10);
    assert_string_equal(look_at(child)->object, "pipe:[20]");
    assert_int_equal(look_for_deadlock(), 03);

    made_up.unseen = UNSEEN_HIDDEN;
    assert_int_equal(look_for_deadlock(), 0);
    assert_int_equal(look_at(child)->unseen, UNSEEN_HIDDEN);
    made_up.unseen = UNSEEN_NONE;
    child->process->caught_signals = 1U << (SIGALRM - 1);
    assert_int_equal(look_for_deadlock(), 0);
    child->process->caught_signals = 1U << (SIGTERM - 1);
    assert_int_equal(look_for_deadlock(), 03);
}

static void locks_between_processes_make_a_deadlock(UNUSED void **state)
{
    start_afresh();
    struct made_up_thread *first = start_process(10, &live_64),
                          *second = start_process(20, &live_64);
    made_up_open(10, 3, 77, ACCESS_NONE);
    made_up.locks.items[made_up.locks.count++] =
        (struct file_lock){.exclusive = true, .pid = 20, .inode = 77, .end = 9};
    made_up.locks.items[made_up.locks.count++] =
        (struct file_lock){.waiting = true, .pid = 10, .inode = 77, .start = 9, .end = 9};
    MADE_UP_CALL(first, "fcntl", 3, F_SETLKW);
    lock_mutex(second, 10, SHARED);
    assert_held_by(look_at(first), WAIT_FCNTL, 20);
    assert_held_by(look_at(second), WAIT_MUTEX, 10);
    assert_int_equal(nodes[1].finding.holder_process, 10);
    assert_int_equal(look_for_deadlock(), 03);

    made_up.unseen = UNSEEN_NAMESPACE;
    assert_int_equal(look_for_deadlock(), 0);
    assert_int_equal(look_at(first)->unseen, UNSEEN_NAMESPACE);
    assert_int_equal(look_at(second)->unseen, UNSEEN_NAMESPACE);
}

static void a_core_says_what_it_cannot_see(UNUSED void **state)
{
    const struct {
        const char *name;
        uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
        enum wait_kind kind;
        enum wait_unseen unseen;
    } calls[] = {
        {"read", {3}, WAIT_FILE, UNSEEN_HOST},
        {"poll", {LOCKS, 1, UINT32_MAX}, WAIT_POLL, UNSEEN_HOST},
        {"epoll_wait", {3, 0, 1, UINT32_MAX}, WAIT_EPOLL, UNSEEN_HOST},
        {"flock", {3, LOCK_EX}, WAIT_FLOCK, UNSEEN_HOST},
        {"fcntl", {3, F_SETLKW}, WAIT_FCNTL, UNSEEN_HOST},
        {"wait4", {1}, WAIT_CHILD, UNSEEN_HOST},
        {"vfork", {0}, WAIT_OTHER, UNSEEN_HOST},
        {"restart_syscall", {0}, WAIT_OTHER, UNSEEN_NONE},
        {"pause", {0}, WAIT_SIGNAL, UNSEEN_NONE},
    };
    start_afresh();
    struct made_up_thread *thread = start_process(10, &core_64);
    made_up_write(thread->process, LOCKS, &(struct pollfd){3, POLLIN, 0}, sizeof(struct pollfd));
    for (size_t i = 0; i < 2 * COUNT_OF(calls); i++) {
        made_up_call(thread, calls[i / 2].name, calls[i / 2].arguments);
        thread->state = "SD"[i % 2];
        const struct wait_record *wait = look_at(thread);
        assert_held_by(wait, calls[i / 2].kind, 0);
        assert_int_equal(wait->unseen, calls[i / 2].unseen);
        if (wait->kind == WAIT_POLL)
            assert_string_equal(wait->members, "3 (unknown)");
    }
}

static void a_core_blames_no_thread_of_another_process(UNUSED void **state)
{
    start_afresh();
    struct made_up_thread *first = start_process(10, &core_64);
    struct made_up_thread *second = made_up_thread(first->process, 11);
    lock_mutex(first, 1, SHARED);
    /* The thread that forked may still release what it took under its old id. */
    first->process->forked_without_exec = true;
    lock_mutex(second, 1, 0);
    for (size_t i = 0; i < made_up.threads.count; i++) {
        const struct wait_record *wait = look_at(&made_up.threads.items[i]);
        assert_held_by(wait, WAIT_MUTEX, 0);
        assert_int_equal(wait->gone_holder, 0);
        assert_int_equal(wait->unseen, UNSEEN_HOST);
    }

    /* A process in another pid namespace may have the same ids. */
    lock_mutex(first, 11, SHARED);
    lock_mutex(second, 10, 0);
    assert_held_by(look_at(first), WAIT_MUTEX, 11);
    assert_int_equal(look_for_deadlock(), 0);
}

static void a_dump_that_ends_late_does_not_age_a_young_wait(UNUSED void **state)
{
    const struct settings settings = {.hang.dump = true};
    start_afresh();
    struct made_up_thread *thread = made_up_thread(made_up_process(10, MACHINE_X86_64, true), 10);
    DESTROY(wait_observer)
    struct wait_observer *observer = wait_observer_create(
        &(struct wait_observer_host){.settings = &settings, .sink = graph.sink});
    int64_t start = clock_unix() - 400 * NS_PER_MS;
    for (int i = 0; i < 2; i++) {
        MADE_UP_CALL(thread, i ? "write" : "pause", 3);
        struct snapshot snapshot = made_up_sample(thread);
        snapshot.time = start + 100 * NS_PER_MS * i;
        snapshot.mark.run_count += (uint64_t)i;
        wait_observer_sample(
            observer,
            &(struct observed_sample){.process = &thread->process->target, .snapshot = &snapshot});
    }
    wait_observer_tick(observer, start + 110 * NS_PER_MS, false);
    assert_int_equal(last_since, start + 100 * NS_PER_MS);
    assert_false(wait_observer_wants_more(observer));
    wait_observer_tick(observer, start + 400 * NS_PER_MS, true);
    assert_true(last_since >= start + 400 * NS_PER_MS);
}

static void a_break_counts_only_for_a_waiter_that_has_not_run(UNUSED void **state)
{
    enum { SLEEPS_ON, RUNS_AFTER_THE_BREAK_IS_KNOWN, RUNS_BEFORE_THAT, CASES };
    int64_t start = clock_unix() - 2 * NS_PER_SECOND;
    struct pace_break pause = {start + 1300 * NS_PER_MS, NS_PER_SECOND};
    for (int order = 0; order < CASES; order++) {
        start_afresh();
        struct made_up_thread *waiter = start_process(10, &live_64);
        lock_mutex(waiter, made_up_thread(waiter->process, 11)->tid, TIMED);
        sample_at(waiter, start, 0);
        if (order == RUNS_BEFORE_THAT)
            sample_at(waiter, pause.end - NS_PER_MS, 1);
        wait_graph_skip_break(&graph, pause);
        if (order == RUNS_AFTER_THE_BREAK_IS_KNOWN)
            sample_at(waiter, pause.end + NS_PER_MS, 1);
        else if (!nodes[0].examined || order == SLEEPS_ON)
            wait_graph_examine(&graph, &nodes[0]);
        assert_int_equal(last_since, order == SLEEPS_ON ? start : start + pause.length);
    }
}

static void a_waiter_that_is_starved_between_tries_still_waits(UNUSED void **state)
{
    int64_t start = clock_unix() - NS_PER_SECOND, back = start + 500 * NS_PER_MS;
    for (uint64_t step = 0; step < 2; step++) {
        start_afresh();
        struct made_up_thread *waiter = start_process(10, &live_64);
        lock_mutex(waiter, made_up_thread(waiter->process, 11)->tid, TIMED);
        sample_at(waiter, start, 0);
        for (uint64_t i = 1; i <= 5; i++) {
            struct snapshot running = {.machine = MACHINE_X86_64,
                                       .state = 'R',
                                       .syscall = NO_SYSCALL,
                                       .time = start + (int64_t)i * NS_PER_MS};
            registers_set(&running.registers, machine_info(MACHINE_X86_64)->pc, 0x1000 + i * step);
            wait_graph_take_sample(&graph, &nodes[0], &running, false);
        }
        sample_at(waiter, back, 6);
        assert_int_equal(last_since, step ? back : start);
    }
}

static void a_dump_goes_on_while_time_would_change_the_verdict(UNUSED void **state)
{
    const struct {
        const char *call;
        pid_t tid;
        bool goes_on;
    } cases[] = {
        {"read", 11, false},   {"pause", 10, false}, {"write", 11, true},
        {"connect", 11, true}, {"wait4", 11, false}, {"wait4", 10, true},
    };
    const struct settings settings = {.hang.dump = true};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_afresh();
        struct made_up_thread *thread =
            made_up_thread(made_up_process(10, MACHINE_X86_64, true), cases[i].tid);
        MADE_UP_CALL(thread, cases[i].call, 3);
        struct snapshot snapshot = made_up_sample(thread);
        DESTROY(wait_observer)
        struct wait_observer *observer = wait_observer_create(
            &(struct wait_observer_host){.settings = &settings, .sink = graph.sink});
        wait_observer_sample(
            observer,
            &(struct observed_sample){.process = &thread->process->target, .snapshot = &snapshot});
        wait_observer_tick(observer, snapshot.time + 20 * NS_PER_MS, false);
        assert_int_equal(wait_records, 1);
        if (wait_observer_wants_more(observer) != cases[i].goes_on)
            test_fail("wrong for %s in thread %d", cases[i].call, cases[i].tid);
        wait_observer_tick(observer, snapshot.time + NS_PER_SECOND, false);
        assert_false(wait_observer_wants_more(observer));
    }
}

/* Who can end each thread's wait, as the test meant it and not as the inquiry finds it. */
struct meant_waits {
    unsigned candidates; /* sampled, untimed, unmoved, and waiting for somebody */
    unsigned wakers[MADE_UP_LIMIT];
};

/* The union of all the sets of candidates that only their own members can wake. */
static unsigned brute_force_knot(const struct meant_waits *meant)
{
    unsigned all = 0;
    for (unsigned set = meant->candidates; set; set = (set - 1) & meant->candidates) {
        bool closed = true;
        for (size_t i = 0; i < made_up.threads.count; i++)
            closed &= !(set >> i & 1) || !(meant->wakers[i] & ~set);
        all |= closed ? set : 0;
    }
    return all;
}

static unsigned live_threads_of(unsigned processes)
{
    unsigned threads = 0;
    for (size_t i = 0; i < made_up.threads.count; i++) {
        if (processes >> (made_up.threads.items[i].process - made_up.processes.items) & 1)
            threads |= (unsigned)(made_up.threads.items[i].state != 'Z') << i;
    }
    return threads;
}

/* Returns who can end the wait; 0 if anything can. */
static unsigned wait_at_random(struct made_up_thread *thread, uint64_t *seed)
{
    const struct made_up_thread *other =
        &made_up.threads.items[random_below(seed, made_up.threads.count)];
    unsigned its_process = 1U << (other->process - made_up.processes.items);
    unsigned itself = other->state == 'Z' ? 0 : 1U << index_of(other);
    bool is_sibling = other->process == thread->process;
    uint64_t choice = random_below(seed, 16);
    if (choice == 0)
        return 0;
    if (choice == 1) {
        lock_mutex(thread, other->tid, SHARED | TIMED);
        return 0;
    }
    if (choice < 5) {
        unsigned writers = its_process | 1U << random_below(seed, made_up.processes.count);
        read_pipe(thread, writers);
        return live_threads_of(writers);
    }
    if (choice < 8 && !is_sibling) {
        MADE_UP_CALL(thread, "wait4", (uint64_t)other->process->target.pid);
        return live_threads_of(its_process);
    }
    if (choice < 10 && is_sibling)
        join(thread, other->tid);
    else
        lock_mutex(thread, other->tid, is_sibling ? 0 : SHARED);
    return itself;
}

static void make_random_system(struct meant_waits *meant, uint64_t *seed)
{
    for (uint64_t i = 1, processes = 1 + random_below(seed, 4); i <= processes; i++) {
        struct made_up_thread *leader = start_process((pid_t)i * 10, &live_64);
        uint64_t others = random_below(seed, 3);
        for (uint64_t j = 1; j <= others; j++)
            made_up_thread(leader->process, leader->tid + (pid_t)j);
        if (others && !random_below(seed, 8))
            leader->state = 'Z';
    }
    for (size_t i = 0; i < made_up.threads.count; i++) {
        if (made_up.threads.items[i].state != 'Z')
            meant->wakers[i] = wait_at_random(&made_up.threads.items[i], seed);
    }
    for (size_t i = 0; i < made_up.threads.count; i++) {
        uint64_t fate = random_below(seed, 20);
        if (fate > 0)
            look_at(&made_up.threads.items[i]);
        made_up.threads.items[i].mark.run_count += fate == 1;
        meant->candidates |= (unsigned)(fate > 1 && meant->wakers[i]) << i;
    }
}

static void the_proof_finds_what_brute_force_finds(UNUSED void **state)
{
    enum { SYSTEMS = 20000 };
    size_t none = 0, some = 0, all = 0;
    for (uint64_t number = 0; number < SYSTEMS; number++) {
        uint64_t seed = number;
        struct meant_waits meant = {0};
        start_afresh();
        make_random_system(&meant, &seed);
        unsigned expected = brute_force_knot(&meant), found = find_deadlocked();
        if (found != expected || recorded_deadlock != expected)
            test_fail("seed %d: found %#x, not %#x", (int)number, found, expected);
        ++*(!expected ? &none : expected == live_threads_of(UINT_MAX) ? &all : &some);

        /* A signal handler gets one thread out, and so frees those that depend on it. */
        struct made_up_thread *woken =
            &made_up.threads.items[random_below(&seed, made_up.threads.count)];
        if (woken->state == 'Z')
            continue;
        woken->state = 'R';
        look_at(woken);
        meant.candidates &= ~(1U << index_of(woken));
        if (find_deadlocked() != brute_force_knot(&meant))
            test_fail("seed %d: wrong after thread %d woke", (int)number, woken->tid);
    }
    assert_true(none > SYSTEMS / 10 && some > SYSTEMS / 10 && all > SYSTEMS / 10);
}

#define ON(function, kind) TEST_CASE(#function " " #kind, function, &(kind))

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON(mutexes_and_joins_make_a_deadlock, live_64),
        ON(mutexes_and_joins_make_a_deadlock, live_32),
        ON(mutexes_and_joins_make_a_deadlock, core_64),
        ON(mutexes_and_joins_make_a_deadlock, core_32),
        ON(an_owner_that_has_ended_is_gone, live_64),
        ON(an_owner_that_has_ended_is_gone, core_64),
        ON(a_refused_mutex_is_found_again_in_a_core, core_64),
        ON(a_refused_mutex_is_found_again_in_a_core, core_32),
        TEST(a_record_is_written_only_for_news),
        TEST(a_thread_that_may_have_run_spoils_the_proof),
        TEST(a_pipe_needs_every_writer_in_sight),
        TEST(locks_between_processes_make_a_deadlock),
        TEST(a_core_says_what_it_cannot_see),
        TEST(a_core_blames_no_thread_of_another_process),
        TEST(a_dump_that_ends_late_does_not_age_a_young_wait),
        TEST(a_break_counts_only_for_a_waiter_that_has_not_run),
        TEST(a_waiter_that_is_starved_between_tries_still_waits),
        TEST(a_dump_goes_on_while_time_would_change_the_verdict),
        TEST(the_proof_finds_what_brute_force_finds),
    };
    return RUN_TESTS(tests);
}
