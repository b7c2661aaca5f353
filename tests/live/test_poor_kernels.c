/* What psample makes of a kernel that lacks files in /proc, syscalls or features of perf. */
#include "tests/support/hang_report.h"
#include "tests/support/perf.h"
#include "tests/support/poor_kernel.h"
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#include <stdlib.h>

#define SANDBOX "no-syscall no-schedstat no-switches no-wchan no-perf"

static json_object *dump_without(const char *words, const char *options, pid_t pid)
{
    return report_parse(
        run_ok("%s psample --dump --json %s -o run.smp -p %d", poor_kernel(words), options, pid));
}

static struct child *start(const char *source, const char *arguments)
{
    return start_hung("%s %s", fixture_build(source, "gcc -O2 -g"), arguments);
}

static void assert_missing(json_object *report, const char *key, const char *words)
{
    assert_contains(report_text(report_value(report, "missing"), key), words);
    assert_contains(strstr(run_ok("psample-report --format hang run.smp"), "Missing evid") ?: "",
                    words);
}

static void assert_unknown(json_object *report)
{
    assert_null(report_value(report, "verdict"));
    assert_string_equal(report_text(report, "hung"), "false");
    struct run run = run_shell("psample-report --format hang --check run.smp");
    assert_int_equal(run.status, 1);
    assert_matches(run.out, "\\`Unknown: ");
}

struct lack {
    const char *words, *key, *says;
};

static void a_deadlock_is_inferred(void **state)
{
    const struct lack *lack = *state;
    pid_t pid = start("bank.c", "")->pid;
    json_object *report = dump_without(lack->words, "", pid);
    assert_only_cycle(report, "teller", "auditor");
    assert_string_equal(report_text(report, "certainty"), "inferred");
    assert_contains(report_text(report_thread(report, "teller"), "frames"), "\"transfer\"");
    assert_missing(report, lack->key, lack->says);
    assert_left_alone(pid);
}

static void a_whole_kernel_lacks_nothing(UNUSED void **state)
{
    json_object *report = dump_without("", "", start("bank.c", "")->pid);
    assert_string_equal(report_text(report, "certainty"), "proved");
    assert_null(report_value(report, "missing"));
}

static void a_lock_that_changes_hands_is_no_deadlock(void **state)
{
    pid_t pid = target_start("waits.c", "contention")->pid;
    assert_string_not_equal(report_text(dump_without(*state, "-d 0.2", pid), "verdict"),
                            "deadlock");
    assert_lacks(read_text("run.smp"), "#: deadlock");
}

static void no_stop_still_never_stops(UNUSED void **state)
{
    pid_t pid = start("bank.c", "")->pid;
    uint64_t runs = times_run(pid);
    json_object *report = dump_without("no-syscall", "--no-stop", pid);
    assert_int_equal(times_run(pid), runs);
    assert_unknown(report);
    assert_missing(report, "syscall", "only a stop could show");
}

static void with_no_ptrace_either_there_is_no_verdict(UNUSED void **state)
{
    assert_unknown(dump_without("no-syscall no-ptrace", "", start("bank.c", "")->pid));
}

static void a_thread_that_stays_put_is_stopped_once(void **state)
{
    pid_t pid = start("single_waits.c", "deadline")->pid;
    run_ok("%s psample -q -F 500 -s 40 -o run.smp -p %d", poor_kernel(*state), pid);
    assert_in_range(recorded_total("run.smp", "stops"), 1, 2);
    assert_int_equal(folded_count(folded_stacks("run.smp"), "main"), 40);
}

/* Were it stopped in each round, its timeouts would never come. */
static void timeouts_still_expire(void **state)
{
    assert_contains(run_ok("%s psample -q -o run.smp -- %s timeouts", poor_kernel(*state),
                           fixture_build("single_waits.c", "gcc -O2 -g")),
                    "got 0\n");
    assert_true(folded_count(folded_stacks("run.smp"), "epoll_") > 0);
}

static void a_write_to_a_full_pipe_is_not_cut_short(UNUSED void **state)
{
    pid_t pid = start("single_waits.c", "large-write")->pid;
    uint64_t runs = times_run(pid);
    json_object *report = dump_without("no-syscall", "", pid);
    assert_int_equal(times_run(pid), runs);
    assert_unknown(report);
    assert_missing(report, "stops", "is a full pipe");
}

/* Returns the pid that the program has outside. */
static pid_t start_in_container(const char *options)
{
    const char *unshare =
        test_format("unshare %s --pid --kill-child %s", geteuid() ? "-r" : "", options);
    if (run_shell("%s true", unshare).status != 0)
        test_skip("cannot make a pid namespace");
    pid_t parent = start_hung("%s %s", unshare, fixture_build("bank.c", "gcc -O2 -g"))->pid;
    return (pid_t)strtol(run_ok("pgrep -P %d", parent), NULL, 10);
}

static void a_containers_own_proc_gives_its_ids(UNUSED void **state)
{
    json_object *report = dump_without("no-NSpid", "", start_in_container("--mount-proc"));
    assert_only_cycle(report, "teller", "auditor");
    assert_null(report_value(report, "missing"));
}

static void an_owner_that_cannot_be_found_is_not_gone(UNUSED void **state)
{
    json_object *report = dump_without("no-NSpid", "", start_in_container(""));
    assert_verdict(report, "blocked");
    assert_lacks(report_text(report, "threads"), "gone_holder");
    assert_missing(report, "ids", "NSpid");
}

static void holders_need_no_statx(void **state)
{
    const struct lack *lack = *state;
    pid_t pid = start("waits_between.c", lack->key)->pid;
    json_object *waiter = report_thread(dump_without(lack->words, "", pid), "parent");
    assert_string_equal(report_text(waiter, "waits_for.kind"), lack->says);
    assert_contains(report_text(waiter, "waits_for.holders"),
                    run_ok("pgrep -P %d | head -1 | tr -d '\\n'", pid));
}

static void a_missing_table_of_locks_is_named(UNUSED void **state)
{
    json_object *report = dump_without("no-locks", "", start("waits_between.c", "file-fcntl")->pid);
    assert_verdict(report, "blocked");
    assert_contains(report_text(report_thread(report, "parent"), "waits_for.detail"),
                    "/proc/locks");
}

static void perf_does_without(void **state)
{
    const struct lack *lack = *state;
    test_needs_perf();
    pid_t pid = target_start("bank.c", "busy")->pid;
    WAIT_UNTIL(run_ok("%s psample -q %s -d 0.1 -o - -p %d >>run.smp", poor_kernel(lack->words),
                      lack->key, pid) &&
               folded_count(folded_stacks("run.smp"), "main;close_month") >= 10);
    assert_contains(read_text("run.smp"), lack->says);
    assert_lacks(read_text("run.smp"), "not-stopped");
}

static void a_feature_that_perf_needs_is_named(void **state)
{
    const struct lack *lack = *state;
    test_needs_perf();
    struct run run = run_shell("%s psample %s -- true", poor_kernel(lack->words), lack->key);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, lack->says);
}

#define LACK(function, words, ...) \
    HANG_CASE(#function " " words, function, (&(struct lack){words, __VA_ARGS__}))
#define WITHOUT(function, words) HANG_CASE(#function " " words, function, words)

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_whole_kernel_lacks_nothing),
        LACK(a_deadlock_is_inferred, "no-schedstat", "schedstat", "its context switches"),
        LACK(a_deadlock_is_inferred, "zero-schedstat", "schedstat", "its context switches"),
        LACK(a_deadlock_is_inferred, "no-syscall", "syscall", "can start a timeout over"),
        LACK(a_deadlock_is_inferred, SANDBOX, "schedstat", "can miss a short run"),
        WITHOUT(a_lock_that_changes_hands_is_no_deadlock, "no-schedstat"),
        WITHOUT(a_lock_that_changes_hands_is_no_deadlock, SANDBOX),
        HANG_TEST(no_stop_still_never_stops),
        HANG_TEST(with_no_ptrace_either_there_is_no_verdict),
        WITHOUT(a_thread_that_stays_put_is_stopped_once, "no-syscall"),
        WITHOUT(a_thread_that_stays_put_is_stopped_once, SANDBOX),
        WITHOUT(timeouts_still_expire, SANDBOX),
        HANG_TEST(a_write_to_a_full_pipe_is_not_cut_short),
        HANG_TEST(a_containers_own_proc_gives_its_ids),
        HANG_TEST(an_owner_that_cannot_be_found_is_not_gone),
        LACK(holders_need_no_statx, "no-statx", "read-child", "pipe"),
        LACK(holders_need_no_statx, "refused-statx", "file-flock", "flock"),
        HANG_TEST(a_missing_table_of_locks_is_named),
        LACK(perf_does_without, "no-write_backward", "--engine perf", "engine=perf "),
        LACK(perf_does_without, "no-inherit_thread", "-e cpu-clock", "event=cpu-clock"),
        LACK(perf_does_without, "no-use_clockid", "", "engine=ptrace"),
        LACK(a_feature_that_perf_needs_is_named, "no-use_clockid", "--engine perf",
             "use_clockid, which came in Linux 4.1"),
        LACK(a_feature_that_perf_needs_is_named, "no-mmap2", "-e cpu-clock",
             "mmap2 and comm_exec, which came in Linux 3.16"),
    };
    return RUN_TESTS(tests);
}
