/* No call returns anything else because of sampling, and no sandbox kills for it. */
#include "tests/support/host.h"
#include "tests/support/perf.h"
#include "tests/support/shares.h"
#include "tests/support/target.h"
#include "tests/support/traced.h"

#include "base/array.h"

#include <signal.h>
#include <stdlib.h>

static struct child *start_repeating(const char *arguments)
{
    struct child *target =
        child_start("%s %s", fixture_build("partial_calls.c", "gcc -O2 -g"), arguments);
    if (*child_expect(target, "ready"))
        test_skip("the kernel does not allow this call");
    return target;
}

static uint64_t faults_of(struct child *target)
{
    child_send(target, "x");
    uint64_t faults = strtoull(child_expect(target, "faults "), NULL, 10);
    child_wait(target);
    return faults;
}

static void by_default_nothing_is_cut(void **state)
{
    test_needs_perf();
    struct child *target = start_repeating(*state);
    run_ok("psample -p %d -F 999 -s 300 -o run.smp", target->pid);
    assert_int_equal(faults_of(target), 0);
    /* A guest's few rounds may all find a deep thread in its call, where no stop is safe. */
    assert_matches(run_ok("psample-report --format folded run.smp"),
                   test_is_emulated() ? ";(run|descend);" : ";run;");
}

/* Each of its three threads may have been interrupted before the first harm shows. */
static void ptrace_alone_backs_off(void **state)
{
    struct child *target = start_repeating(*state);
    struct run run =
        run_shell("%s psample -p %d -F 999 -s 300 -o run.smp", without_perf(), target->pid);
    uint64_t reported = count_occurrences(read_text("run.smp"), "topic=short-count");
    assert_in_range(reported, 0, 3);
    /* Linux 6.1 keeps what cut a recvmmsg short as the socket's error, for the next call. */
    uint64_t faults_per_cut = strcmp(*state, "recvmmsg") == 0 ? 2 : 1;
    assert_in_range(faults_of(target), 0, reported * faults_per_cut);
    assert_int_equal(count_occurrences(run.err, "short count"), reported > 0);
}

static const char *const sandboxed_calls[] = {"sleep", "poll", "futex"};

static void assert_finishes(struct child *target)
{
    assert_left_alone(target->pid);
    struct run run = child_wait(target);
    assert_int_equal(run.status, 0);
    assert_contains(run.out, "finished");
}

static void a_sandbox_survives_short_waits(void **state)
{
    for (size_t i = 0; i < COUNT_OF(sandboxed_calls); i++) {
        struct child *target =
            target_start("sandboxed.c", test_format("%s 100", sandboxed_calls[i]));
        run_ok("psample -p %d -F 5000 -d 0.2 %s", target->pid, (char *)*state);
        run_ok("%s psample -p %d -F 5000 -d 0.2 %s", without_perf(), target->pid, (char *)*state);
        assert_finishes(target);
    }
}

static void a_sandbox_is_not_woken_from_a_long_wait(void **state)
{
    for (size_t i = 0; i < COUNT_OF(sandboxed_calls); i++) {
        struct child *target =
            target_start("sandboxed.c", test_format("%s 100000000", sandboxed_calls[i]));
        WAIT_UNTIL(thread_state(target->pid) == 'S');
        uint64_t runs = times_run(target->pid);
        run_ok("psample -p %d -d 50ms %s", target->pid, (char *)*state);
        WAIT_UNTIL(thread_state(target->pid) != 'R');
        assert_int_equal(thread_state(target->pid), 'S');
#ifdef __aarch64__
        /* poll is ppoll there, which goes on with no restart_syscall, so a tracer may attach. */
        if (strcmp(sandboxed_calls[i], "poll") == 0 && strstr(*state, "--syscalls"))
            runs = times_run(target->pid);
#endif
        assert_int_equal(times_run(target->pid), runs);
        child_kill(target);
    }
}

/* Only a traced thread is woken by them. The wait must still end, though they never stop coming. */
static void a_traced_sandbox_survives_ignored_signals(void **state UNUSED)
{
    for (size_t i = 0; i < COUNT_OF(sandboxed_calls); i++) {
        struct child *target =
            target_start("sandboxed.c", test_format("%s 100000", sandboxed_calls[i]));
        struct child *psample = psample_start("--engine ptrace --syscalls -p %d", target->pid);
        uint64_t runs = times_run(target->pid);
        struct child *sender =
            child_start("sh -c 'while kill -WINCH %d; do sleep 0.01; done'", target->pid);
        WAIT_UNTIL(times_run(target->pid) > runs + 50 || thread_state(target->pid) == 'Z');
        struct run run = child_wait(target);
        assert_int_equal(run.status, 0);
        assert_contains(run.out, "finished");
        child_kill(sender);
        assert_int_equal(child_wait(psample).status, 0);
    }
}

/* The tracer is kept from seeing that the sleep which it spared is over, and another has begun. */
static void a_later_sleep_does_not_end_when_the_spared_one_would(void **state UNUSED)
{
    for (size_t i = 0; i < COUNT_OF(sandboxed_calls); i++) {
        struct child *target =
            target_start("sandboxed.c", test_format("%s 400000", sandboxed_calls[i]));
        WAIT_UNTIL(thread_state(target->pid) == 'S');
        struct child *psample = psample_start("--engine ptrace --syscalls -p %d", target->pid);
        pid_t worker = first_child(psample);
        uint64_t runs = times_run(target->pid);
        kill(worker, SIGSTOP);
        WAIT_UNTIL(thread_state(target->pid) == 't' ||
                   (times_run(target->pid) > runs && thread_state(target->pid) == 'S'));
        kill(target->pid, SIGWINCH);
        WAIT_UNTIL(thread_state(target->pid) == 't');
        kill(worker, SIGCONT);
        assert_int_equal(child_wait(target).status, 0);
        assert_int_equal(child_wait(psample).status, 0);
    }
}

static void the_stop_of_a_blocked_thread_is_counted(void **state UNUSED)
{
    test_needs_lost_frame_pointer();
    struct child *target = target_start("sandboxed.c", "sleep 100000000 unfiltered");
    WAIT_UNTIL(thread_state(target->pid) == 'S');
    uint64_t runs = times_run(target->pid);
    struct run run = run_shell("psample -p %d -s 10 -o run.smp", target->pid);
    assert_true(times_run(target->pid) > runs);
    assert_int_equal(recorded_total("run.smp", "stops"), 1);
    assert_contains(run.err, "(1 stops)");
}

#define BOTH_WAYS(kind)                                          \
    TEST_CASE("default_" kind, by_default_nothing_is_cut, kind), \
        TEST_CASE("ptrace_alone_" kind, ptrace_alone_backs_off, kind)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH_WAYS("sendfile"),
        BOTH_WAYS("copy_file_range"),
        BOTH_WAYS("splice"),
        BOTH_WAYS("sendmmsg"),
        BOTH_WAYS("recvmmsg"),
        BOTH_WAYS("readv"),
        BOTH_WAYS("terminal"),
        BOTH_WAYS("io_getevents"),
        BOTH_WAYS("io_uring_enter"),
        TEST_CASE("default_deep_terminal", by_default_nothing_is_cut, "terminal deep"),
        TEST_CASE("sandbox_sampled", a_sandbox_survives_short_waits, ""),
        TEST_CASE("sandbox_traced", a_sandbox_survives_short_waits, "--engine ptrace --syscalls"),
        TEST_CASE("sleeping_sandbox_sampled", a_sandbox_is_not_woken_from_a_long_wait, ""),
        TEST_CASE("sleeping_sandbox_dumped", a_sandbox_is_not_woken_from_a_long_wait, "--dump"),
        TEST_CASE("sleeping_sandbox_traced", a_sandbox_is_not_woken_from_a_long_wait,
                  "--engine ptrace --syscalls"),
        TEST(a_traced_sandbox_survives_ignored_signals),
        TEST(a_later_sleep_does_not_end_when_the_spared_one_would),
        TEST(the_stop_of_a_blocked_thread_is_counted),
    };
    return RUN_TESTS(tests);
}
