/* psample inside the real gVisor, with no network. */
#include "tests/support/hang_report.h"

#include "tests/support/target.h"

#define RUNSC "runsc --network=none --root=$PWD/runsc --ignore-cgroups do"

/* The command has the pid of the fixture, which is ready, in $pid. Returns its output. */
static char *run_beside(const char *source, const char *arguments, const char *command)
{
    test_needs_root();
    if (run_shell(RUNSC " true").status != 0)
        test_skip("gVisor does not run here");
    /* gVisor writes to a file at offsets of its own, so the output goes through a pipe. */
    return run_ok(RUNSC
                  " sh -c 'export PATH=\"%s:$PATH\"; cd /tmp; mkfifo said; %s %s >said & pid=$!; "
                  "exec 3<said; read -r line <&3; %s; kill $pid' </dev/null | cat",
                  build_path("."), fixture_build(source, "gcc -O2 -g"), arguments, command);
}

static void a_deadlock_is_found_and_left_as_it_was(UNUSED void **state)
{
    char *out = run_beside("bank.c", "",
                           "psample --dump --json --no-store -d 1 -p $pid; echo states; "
                           "grep -h \"^State\\|^TracerPid\" /proc/$pid/task/*/status");
    char *states = strstr(out, "\nstates\n");
    require(states);
    *states++ = '\0';
    json_object *report = report_parse(out);
    assert_verdict(report, "deadlock");
    assert_string_equal(report_text(report, "certainty"), "inferred");
    assert_contains(report_text(report, "missing.syscall"), "ptrace stop");
    assert_contains(report_text(report, "threads"), "\"transfer\"");
    assert_int_equal(count_occurrences(states, "TracerPid:\t0\n"), 7);
    assert_lacks(states, "stop");
}

static void with_no_stop_there_is_no_verdict(UNUSED void **state)
{
    assert_matches(run_beside("bank.c", "", "psample --dump --no-stop --no-store -d 1 -p $pid"),
                   "\\`Unknown: ");
}

static void a_busy_thread_is_profiled(UNUSED void **state)
{
    char *folded = run_beside("bank.c", "busy",
                              "psample -q --no-store -d 1 -p $pid; psample-report --format folded");
    assert_true(folded_count(folded, "main;close_month") > 0);
    assert_true(folded_count(folded, "clerk;") > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_deadlock_is_found_and_left_as_it_was),
        TEST(with_no_stop_there_is_no_verdict),
        TEST(a_busy_thread_is_profiled),
    };
    return RUN_TESTS(tests);
}
