/* What looks like a deadlock and is none. */
#include "tests/support/hang_report.h"

#include "base/array.h"
#include "tests/support/host.h"
#include "tests/support/proc_view.h"
#include "tests/support/traced.h"

#include <signal.h>

static char *waits(void)
{
    return fixture_build("waits.c", "gcc -O2 -g");
}

/* Every circle here has a way out, which the report must respect and explain. */
static void circles_with_a_way_out_are_only_blocked(UNUSED void **state)
{
    static const struct {
        const char *source, *mode, *explanation;
    } scenes[] = {
        {"waits.c", "timed", "one of the waits has a timeout"},
        {"waits_between.c", "pipe-thread", "could still end one of the waits"},
        {"waits_between.c", "pipe-process", "spare"},
        {"waits_between.c", "pipe-alarm", "could still end one of the waits"},
        {"waits_between.c", "pipe-any", "spare"},
        {"waits_between.c", "socket-unix-cycle", "a socket may have a timeout"},
    };
    struct child *dumps[COUNT_OF(scenes)];
    for (size_t i = 0; i < COUNT_OF(scenes); i++) {
        struct child *target =
            start_hung("%s %s", fixture_build(scenes[i].source, "gcc -O2 -g"), scenes[i].mode);
        dumps[i] = child_start("psample --dump -p %d -o %zu.smp", target->pid, i);
    }
    for (size_t i = 0; i < COUNT_OF(scenes); i++) {
        struct run run = child_wait(dumps[i]);
        assert_matches(run.out, "^Blocked: ");
        assert_contains(run.out, scenes[i].explanation);
        assert_lacks(read_text(test_format("%zu.smp", i)), "#: deadlock");
    }
}

static void a_timeout_behind_restart_syscall_is_seen(UNUSED void **state)
{
    struct child *target = start_hung("%s timed", waits());
    run_ok("kill -STOP %d", target->pid);
    WAIT_UNTIL(run_shell("grep -L 'T (stopped)' /proc/%d/task/*/status", target->pid).out[0] ==
               '\0');
    assert_verdict(report_dump(target->pid), "stopped");
    run_ok("kill -CONT %d", target->pid);
    await_quiet(target->pid);

    json_object *report = report_dump(target->pid);
    assert_verdict(report, "blocked");
    assert_string_equal(report_text(report_thread(report, "left"), "syscall"), "restart_syscall");
    assert_string_equal(report_text(report_thread(report, "left"), "waits_for.timed"), "true");
    assert_waits(report, "left", "mutex", "right");
}

static void a_waiter_with_a_short_timeout_has_full_evidence(UNUSED void **state)
{
    struct child *target = start_hung("%s retry", waits());
    json_object *report =
        report_parse(run_ok("psample --dump --json -p %d -o run.smp", target->pid));
    assert_verdict(report, "blocked");
    assert_waits(report, "right", "mutex", "left");
    /* The last sample can catch it between two tries, so the evidence is in the recording. */
    char *left = test_format("%s", report_text(report_thread(report, "left"), "tid"));
    char *right = test_format("%s", report_text(report_thread(report, "right"), "tid"));
    assert_matches(read_text("run.smp"),
                   test_format("^#: wait .* tid=%s kind=mutex .* holders=%s timed=1", left, right));
}

static void a_futex_that_looks_like_a_mutex_gets_no_owner(UNUSED void **state)
{
    static const char *const builds[] = {"gcc -O2 -g", "gcc -O2 -static",
#ifdef __x86_64__
                                         "gcc -O2 -m32"
#endif
    };
    struct child *dumps[COUNT_OF(builds)];
    for (size_t i = 0; i < COUNT_OF(builds); i++)
        dumps[i] =
            report_start(start_hung("%s lookalike", fixture_build("waits.c", builds[i]))->pid);
    for (size_t i = 0; i < COUNT_OF(builds); i++) {
        json_object *report = report_finish(dumps[i]);
        assert_verdict(report, "idle");
        assert_waits(report, "plain", "futex", NULL);
        assert_waits(report, "bitset", "futex", NULL);
    }
}

/* Only the recorder can claim a deadlock, so these looks leave out the report. */
static void healthy_contention_is_never_a_deadlock(UNUSED void **state)
{
    enum { LOOKERS = 4, LOOKS = 25 };
    struct child *target = child_start("%s contention 12", waits());
    child_expect(target, "ready");
    struct child *lookers[LOOKERS];
    for (int i = 0; i < LOOKERS; i++)
        lookers[i] = child_start("sh -c 'for i in $(seq %d); do psample -q --no-store -F 500 -s 2 "
                                 "-p %d -o - || exit; done >%d.smp'",
                                 LOOKS, target->pid, i);
    for (int i = 0; i < LOOKERS; i++)
        assert_int_equal(child_wait(lookers[i]).status, 0);
    char *evidence = run_ok("cat *.smp | grep -E '^#: (wait|deadlock|totals) '");
    assert_int_equal(count_occurrences(evidence, "#: totals"), LOOKERS * LOOKS);
    assert_contains(evidence, "kind=mutex");
    assert_lacks(evidence, "#: deadlock");
    assert_lacks(evidence, "gone_holder");
}

static void a_command_that_finished_is_no_hang(UNUSED void **state)
{
    run_ok("psample -- sh -c 'sleep 0.3; true'");
    assert_matches(
        report_text(report_parse(run_ok("psample-report --format hang --json")), "verdict"),
        "^(idle|progress)$");
}

static void work_is_progress(UNUSED void **state)
{
    const char *commands[] = {test_format("%s contention", waits()),
                              test_format("%s busy", fixture_build("bank.c", "gcc -O2 -g")),
                              "sh -c 'echo ready; exec dd if=/dev/zero of=/dev/null'"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        struct child *target = child_start("%s", commands[i]);
        child_expect(target, "ready");
        await_computing(target->pid);
        assert_verdict(report_dump(target->pid), "progress");
        child_kill(target);
    }
}

static void suspend_for_a_while(const pid_t *workers, size_t count, const struct child *interrupted)
{
    for (size_t i = 0; i < count; i++)
        kill(workers[i], SIGSTOP);
    if (interrupted)
        kill(interrupted->pid, SIGINT);
    int64_t end = clock_monotonic() + 1100 * NS_PER_MS;
    WAIT_UNTIL(clock_monotonic() > end);
    for (size_t i = 0; i < count; i++)
        kill(workers[i], SIGCONT);
}

/* Whatever lock a thread waited for in the last round before it would seem to have been stuck. */
static void a_break_in_the_rounds_is_no_hang(UNUSED void **state)
{
    static const char *const options[] = {"--until-hang 1 -d 2", "--until-hang 1 -d 2",
                                          "--dump -d 1",         "--dump -d 1",
                                          "--dump -d 1",         ""};
    enum { FIRST_DUMP = 2, INTERRUPTED = COUNT_OF(options) - 1 };
    struct child *target = child_start("%s contention", waits()), *lookers[COUNT_OF(options)];
    child_expect(target, "ready");
    pid_t workers[COUNT_OF(options)];
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        lookers[i] = psample_start("%s --no-stop -p %d -o %zu.smp", options[i], target->pid, i);
        workers[i] = first_child(lookers[i]);
    }
    WAIT_UNTIL(run_shell("grep -q '^E:' %d.smp", INTERRUPTED).status == 0);
    suspend_for_a_while(workers, COUNT_OF(options), lookers[INTERRUPTED]);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (child_wait(lookers[i]).status != 0)
            test_fail("%s:\n%s", options[i], run_ok("psample-report --format hang %zu.smp", i));
        if (i >= FIRST_DUMP)
            assert_matches(run_ok("psample-report --format hang %zu.smp", i),
                           "\\`(Making progress|Idle|Waiting)");
    }
}

static void a_retry_loop_is_a_hang_across_a_break(UNUSED void **state)
{
    struct child *target = child_start("%s retry", waits());
    child_expect(target, "ready");
    struct child *dump = psample_start("--dump --no-stop -p %d -o run.smp", target->pid);
    pid_t worker = first_child(dump);
    WAIT_UNTIL(run_shell("grep -q '^#: wait .*kind=mutex' run.smp").status == 0);
    suspend_for_a_while(&worker, 1, NULL);
    assert_matches(child_wait(dump).out, "\\`Blocked");
}

static void retries_are_not_forgotten_when_time_runs_short(UNUSED void **state)
{
    if (test_is_emulated())
        test_skip("so many threads are too much for a guest");
    struct child *target =
        child_start("%s crowd", fixture_build("../corpus/retries.cc", "g++ -O2 -g"));
    child_expect(target, "ready now");
    run_ok("psample -d 8 --no-stop -p %d -o run.smp", target->pid);
    assert_matches(run_ok("psample-report --format hang run.smp"), "\\`Blocked");
    const char *forgotten =
        run_ok("awk '$2 == \"wait\" { if (/retries=1/) tried[$6] = 1; else if (tried[$6]) print }' "
               "run.smp");
    assert_string_equal(forgotten, "");
}

static void an_endless_loop_is_spinning(void **state)
{
    static const char *const modes[] = {"spin", "count"};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        struct child *target = child_start("%s %s", fixture_build("waits.c", *state), modes[i]);
        child_expect(target, "ready");
        await_computing(target->pid);
        char *text = run_ok("psample --dump -p %d", target->pid);
        assert_matches(text, "\\`Spinning: ");
        assert_contains(text, "(spinner) has stayed in one loop");
        if (i == 0)
            assert_contains(text, "its registers keep taking the same values");
        if (strstr(*state, "-g"))
            assert_matches(text, i == 0 ? "^Spinning.* in spin_on_flag at waits.c:"
                                        : "^Spinning.* in spin_counting at waits.c:");
        child_kill(target);
    }
}

int main(UNUSED int argc, char **argv)
{
    tests_enter_whole_view(argv[0]);
    const struct CMUnitTest tests[] = {
        HANG_TEST(circles_with_a_way_out_are_only_blocked),
        HANG_TEST(a_timeout_behind_restart_syscall_is_seen),
        HANG_TEST(a_waiter_with_a_short_timeout_has_full_evidence),
        HANG_TEST(a_futex_that_looks_like_a_mutex_gets_no_owner),
        HANG_TEST(healthy_contention_is_never_a_deadlock),
        HANG_TEST(a_command_that_finished_is_no_hang),
        HANG_TEST(work_is_progress),
        HANG_TEST(a_break_in_the_rounds_is_no_hang),
        HANG_TEST(a_retry_loop_is_a_hang_across_a_break),
        HANG_TEST(retries_are_not_forgotten_when_time_runs_short),
        HANG_CASE("spinning at -O0", an_endless_loop_is_spinning, "gcc -O0 -g"),
        HANG_CASE("spinning at -O2", an_endless_loop_is_spinning, "gcc -O2 -g"),
        HANG_CASE("spinning stripped", an_endless_loop_is_spinning, "gcc -O2 -s"),
    };
    return RUN_TESTS(tests);
}
