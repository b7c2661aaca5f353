/* Yama, hidepid and time namespaces. */
#include "tests/support/hang_report.h"
#include "tests/support/perf.h"
#include "tests/support/poor_kernel.h"
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#include <signal.h>
#include <stdlib.h>

#define UNDER_HIDEPID "unshare --mount sh ./hidepid"

static void a_daemon_of_the_command_is_sampled_and_reaped(UNUSED void **state)
{
    write_text("start", test_format("(%s >/dev/null & echo pid $!)\nread -r line\n",
                                    fixture_build("bank.c", "gcc -O2 -g")));
    struct child *psample = child_start("psample -q -o run.smp -- sh start");
    pid_t daemon = (pid_t)strtol(child_expect(psample, "pid "), NULL, 10);
    WAIT_UNTIL(folded_count(run_shell("psample-report --format folded run.smp").out, ";audit") > 0);
    kill(daemon, SIGKILL);
    WAIT_UNTIL(!thread_state(daemon));
    child_send(psample, "\n");
    assert_int_equal(child_wait(psample).status, 0);
}

static void a_strict_yama_is_named(void **state)
{
    struct run run =
        run_shell("%s psample -- touch ran", poor_kernel(test_format("yama-%s", (char *)*state)));
    assert_int_equal(run.status, 1);
    assert_contains(run.err, test_format("kernel.yama.ptrace_scope is %s", (char *)*state));
    assert_int_equal(access("ran", F_OK), -1);
}

static void prepare_hidepid(void)
{
    test_needs_root();
    write_text("hidepid", "mount -t proc -o hidepid=2 proc /proc && exec \"$@\"\n");
    if (run_shell(UNDER_HIDEPID " true").status != 0)
        test_skip("cannot mount /proc");
    run_ok("cp %s %s . && chmod 777 .", build_path("psample"), build_path("psample-report"));
}

static void a_hidden_process_is_not_a_missing_one(UNUSED void **state)
{
    prepare_hidepid();
    const char *psample = UNDER_HIDEPID " " AS_NOBODY " ./psample";
    struct child *target = target_start("bank.c", "");
    struct run run = run_shell("%s -p %d", psample, target->pid);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "it exists, but /proc hides it (hidepid)");
    child_kill(target);
    assert_contains(run_shell("%s -p %d", psample, target->pid).err, "no such process");
}

static void a_process_that_becomes_hidden_has_not_ended(UNUSED void **state)
{
    prepare_hidepid();
    run_ok("cp %s target", fixture_build("turns_private.c", "gcc -O2"));
    struct child *target = child_start(AS_NOBODY " ./target dumpable sleep");
    child_expect(target, "ready");
    struct child *sampler =
        child_start(UNDER_HIDEPID " " AS_NOBODY " ./psample -q -p %d -o run.smp", target->pid);
    WAIT_UNTIL(run_shell("grep -q ^E: run.smp").status == 0);
    child_send(target, "x");
    WAIT_UNTIL(run_shell("grep -q '^E:.*denied\\|^#: exit' run.smp").status == 0);
    kill(sampler->pid, SIGINT);
    assert_contains(child_wait(sampler).err, "hidepid");
    assert_matches(run_ok("psample-report --format hang run.smp"), "\\`Unknown: ");
}

static void a_parent_of_what_cannot_be_read_is_not_idle(UNUSED void **state)
{
    const char *user = geteuid() ? "" : AS_NOBODY;
    run_ok("cp %s %s . && cp %s target && chmod 777 .", build_path("psample"),
           build_path("psample-report"), fixture_build("turns_private.c", "gcc -O2"));
    struct child *shell = child_start("%s sh -c './target dumpable sleep; exit'", user);
    child_expect(shell, "ready");
    child_send(shell, "x");
    child_expect(shell, "changed");
    WAIT_UNTIL(thread_state(shell->pid) == 'S');
    assert_matches(run_ok("%s ./psample --dump --no-store -p %d", user, shell->pid),
                   "\\`Unknown: .*which psample may not read");
}

static const char *shifted_by(int seconds)
{
    const char *unshare = test_format("unshare %s --time --fork --kill-child --monotonic %d",
                                      geteuid() ? "-r" : "", seconds);
    if (run_shell("%s true", unshare).status != 0)
        test_skip("cannot make a time namespace");
    return unshare;
}

static void assert_sleeps_for_its_time(const char *json)
{
    json_object *threads = report_value(report_parse(json), "threads");
    json_object *left =
        report_value(json_object_array_get_idx(threads, 0), "waits_for.timeout_seconds");
    assert_in_range(json_object_get_int(left), 1000 - TEST_TIMEOUT_SECONDS, 1000);
}

static void a_deadline_is_by_the_targets_clock(UNUSED void **state)
{
    struct child *outer = start_hung("%s %s deadline", shifted_by(50000),
                                     fixture_build("single_waits.c", "gcc -O2 -g"));
    assert_sleeps_for_its_time(run_ok("psample --dump --json -p $(pgrep -P %d)", outer->pid));
}

static void a_deadline_is_not_by_psamples_clock(UNUSED void **state)
{
    test_needs_root();
    pid_t pid = start_hung("%s deadline", fixture_build("single_waits.c", "gcc -O2 -g"))->pid;
    assert_sleeps_for_its_time(run_ok("%s psample --dump --json -p %d", shifted_by(500), pid));
}

static void events_have_the_time_of_day(UNUSED void **state)
{
    test_needs_perf();
    time_t before = time(NULL);
    run_ok("%s psample -q -e cpu-clock -F 999 -o run.smp -- "
           "sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done'",
           shifted_by(50000));
    const char *sample = strstr(read_text("run.smp"), "\nE: t=");
    require(sample);
    assert_in_range(strtol(sample + strlen("\nE: t="), NULL, 10), before, time(NULL) + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_daemon_of_the_command_is_sampled_and_reaped),
        TEST_CASE("Yama at 2 is named", a_strict_yama_is_named, "2"),
        TEST_CASE("Yama at 3 is named", a_strict_yama_is_named, "3"),
        TEST(a_hidden_process_is_not_a_missing_one),
        TEST(a_process_that_becomes_hidden_has_not_ended),
        TEST(a_parent_of_what_cannot_be_read_is_not_idle),
        HANG_TEST(a_deadline_is_by_the_targets_clock),
        HANG_TEST(a_deadline_is_not_by_psamples_clock),
        TEST(events_have_the_time_of_day),
    };
    return RUN_TESTS(tests);
}
