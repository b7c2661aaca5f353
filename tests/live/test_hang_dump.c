/* --dump and --until-hang as their user meets them, and on unusual targets. */
#include "tests/support/hang_report.h"

#include "tests/support/proc_view.h"

#include <signal.h>
#include <unistd.h>

static struct child *start_bank(void)
{
    return start_hung("%s", fixture_build("bank.c", "gcc -O2 -g"));
}

static void the_first_lines_name_the_deadlock(UNUSED void **state)
{
    char *text = run_ok("psample --dump -p %d", start_bank()->pid);
    int line = source_line_of("fixtures/programs/bank.c", "ledger += amount") - 1;
    assert_matches(
        text,
        test_format("\\`Deadlock: 2 threads wait for each other, and 1 more waits behind them.\n\n"
                    "(.*\n)*  thread [0-9]+ \\(teller\\)\n"
                    " +holds mutex accounts_lock\n"
                    " +waits for mutex ledger_lock, held by thread [0-9]+ \\(auditor\\)\n"
                    " +in post at bank.c:%d \\(inlined\\)\n"
                    " +%d \\| pthread_mutex_lock\\(&ledger_lock\\);\n",
                    line, line));
    assert_matches(text, "^1 thread deadlocked:(.*\n)+1 thread blocked:(.*\n)+4 threads idle: ");
    assert_int_equal(count_occurrences(text, "waits on condition variable queue_filled"), 1);
    assert_int_not_equal(access("psample.smp", F_OK), 0);
}

static void a_kept_recording_gives_the_same_report_later(UNUSED void **state)
{
    struct child *bank = start_bank();
    char *live = run_ok("psample --dump -p %d -o kept.smp", bank->pid);
    run_ok("psample -p %d -s 3 -o plain.smp", bank->pid);
    child_kill(bank);
    assert_string_equal(run_ok("psample-report --format hang kept.smp"), live);
    assert_only_cycle(report_parse(run_ok("psample-report --format hang --json plain.smp")),
                      "teller", "auditor");
    assert_contains(run_ok("psample-report plain.smp"), "--format hang");
}

/* It is first read long after the others, and so seems to have only just begun to wait. */
static void the_last_of_thousands_of_threads_is_watched_too(UNUSED void **state)
{
    pid_t pid =
        start_hung("%s waiter-after-sleepers 3000", fixture_build("waits.c", "gcc -O2 -g"))->pid;
    assert_matches(run_ok("psample --dump -p %d", pid), "\\`Blocked: 1 thread waits behind");
}

static void an_idle_parent_points_to_its_children(UNUSED void **state)
{
    pid_t parent =
        start_hung("sh -c '%s & exec sleep 600'", fixture_build("bank.c", "gcc -O2 -g"))->pid;
    assert_contains(run_ok("psample --dump -p %d -o run.smp", parent), "sleeps for 10m");
    assert_matches(run_ok("psample-report --format hang run.smp"), "\\`Idle: .*\n\n.*Add -f");
    assert_contains(run_ok("psample-report run.smp"), "1 child process was not sampled");

    assert_matches(run_ok("psample --dump -f -p %d -o run.smp", parent), "\\`Deadlock: ");
    assert_lacks(run_ok("psample-report run.smp"), "not sampled");
}

static void with_no_viewer_the_recording_is_kept(UNUSED void **state)
{
    run_ok("cp %s .", build_path("psample"));
    struct run run = run_shell("PATH=/nonexistent:. ./psample --dump -p %d", start_bank()->pid);
    assert_int_equal(run.status, 0);
    assert_contains(run.err, "psample-report --format hang psample.smp");
    assert_matches(run_ok("psample-report --format hang"), "^Deadlock: ");
}

static void the_viewer_is_found_on_the_path_and_its_failure_is_told(UNUSED void **state)
{
    pid_t pid = start_bank()->pid;
    run_ok("cp %s .", build_path("psample"));
    assert_matches(run_ok("./psample --dump -p %d", pid), "^Deadlock: ");
    struct run run = run_shell("psample --dump -p %d >/dev/full", pid);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "No space left");
    assert_contains(run_shell("psample --top -p %d", pid).err, "needs a terminal");
}

static void a_hostile_name_stays_text(UNUSED void **state)
{
    run_ok("cp %s \"$(printf 'a\\033[2J\\nb')\"", fixture_build("waits.c", "gcc -O2 -g"));
    pid_t pid = start_hung("./a*b idle")->pid;
    char *text =
        run_ok("psample --dump -p %d -o kept.smp; psample-report --format top kept.smp", pid);
    assert_contains(text, "a\\x1b[2J\\x0ab");
    assert_lacks(text, "\033");
    assert_waits(report_dump(pid), "a\033[2J\nb", "signal", NULL);
}

static void other_builds_of_glibc_are_read(void **state)
{
    char *program = fixture_build("waits.c", *state);
    assert_only_cycle(report_dump(start_hung("%s mutex-normal", program)->pid), "left", "right");
    assert_only_cycle(report_dump(start_hung("%s rwlock-cycle", program)->pid), "left", "right");
    json_object *report = report_dump(start_hung("%s idle", program)->pid);
    assert_verdict(report, "idle");
    assert_waits(report, "worker", "condvar", NULL);
    assert_waits(report, "semaphore", "semaphore", NULL);
    assert_waits(report, "barrier", "barrier", NULL);
    assert_waits(report, "joiner", "join", "sleeper");
    assert_waits(report, "accept", "socket", NULL);
    assert_matches(report_text(report_thread(report, "sleeper"), "waits_for.timeout_seconds"),
                   "^3600");
}

static void musl_gives_an_owner_only_where_it_records_one(UNUSED void **state)
{
    char *program = fixture_build("waits.c", "musl-gcc -O2 -g");
    json_object *report = report_dump(start_hung("%s mutex-normal", program)->pid);
    assert_verdict(report, "blocked");
    assert_waits(report, "right", "mutex", NULL);
    assert_string_equal(report_text(report_thread(report, "right"), "waits_for.object"),
                        "first_lock");
    assert_only_cycle(report_dump(start_hung("%s mutex-recursive", program)->pid), "left", "right");
}

/* Returns its pid as seen from outside. */
static char *start_hung_in_pid_namespace(const char *source, const char *mode)
{
    if (run_shell("unshare --pid --fork --mount-proc true").status != 0)
        test_skip("cannot make a pid namespace");
    struct child *outer = start_hung("unshare --pid --fork --mount-proc %s %s",
                                     fixture_build(source, "gcc -O2 -g"), mode);
    return run_ok("cat /proc/%d/task/*/children", outer->pid);
}

static void owners_are_found_across_pid_namespaces(UNUSED void **state)
{
    static const char *const scenes[][4] = {
        {"waits.c", "mutex-normal", "left", "right"},
        {"waits.c", "join-cycle", "left", "right"},
        {"waits_between.c", "shared", "left", "right"},
        {"waits_between.c", "pipe", "parent", "writer"},
    };
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        char *inner = start_hung_in_pid_namespace(scenes[i][0], scenes[i][1]);
        assert_only_cycle(report_parse(run_ok("psample --dump --json -p %s", inner)), scenes[i][2],
                          scenes[i][3]);
    }
}

static void an_inherited_flock_is_found_from_inside_a_pid_namespace(UNUSED void **state)
{
    char *inner = start_hung_in_pid_namespace("waits_between.c", "file-flock-inherited");
    assert_waits(
        report_parse(run_ok("nsenter -t %s -p -m --wd=. psample --dump --json -p 1", inner)),
        "parent", "flock", "holder");
}

static void other_processes_are_never_stopped(UNUSED void **state)
{
    pid_t parent = start_hung("%s pipe", fixture_build("waits_between.c", "gcc -O0 -g"))->pid;
    char *read_marks =
        test_format("cat /proc/$(tr -d ' ' </proc/%d/task/%d/children)/schedstat", parent, parent);
    char *before = run_ok("%s", read_marks);
    assert_surveyed_cycle(report_dump(parent), "parent", "writer");
    assert_string_equal(run_ok("%s", read_marks), before);
}

static void until_hang_waits_for_the_hang(UNUSED void **state)
{
    enum { EXIT_HANG = 3 };
    char *program = fixture_build("waits.c", "gcc -O2 -g");
    struct child *target = start_hung("%s late", program);
    assert_int_equal(
        run_shell("psample --until-hang 0.1 -d 0.6 -p %d -o none.smp", target->pid).status, 0);
    assert_int_not_equal(access("none.smp", F_OK), 0);

    struct child *watcher =
        child_start("psample --until-hang 0.3 --ready-fd 3 -p %d -o hang.smp 3>&1", target->pid);
    struct child *queue_watcher = child_start("psample --until-hang 1 -p %d -o queue.smp",
                                              start_hung("%s queue", program)->pid);
    child_expect(watcher, "");
    child_send(target, "\n");
    assert_int_equal(child_wait(watcher).status, EXIT_HANG);
    assert_only_cycle(report_parse(run_ok("psample-report --format hang --json hang.smp")), "left",
                      "right");
    assert_int_equal(child_wait(queue_watcher).status, EXIT_HANG);
    assert_matches(run_ok("psample-report --format hang queue.smp"),
                   "^Blocked: 4 threads wait behind thread [0-9]+ \\(holder\\)");
}

static void every_rotated_file_has_the_evidence(UNUSED void **state)
{
    run_ok("psample -p %d --rotate 0.3 -d 0.8 -o bank.smp", start_bank()->pid);
    char *verdicts =
        run_ok("for file in bank*.smp; do psample-report --format hang $file | sed -n 1p; done");
    assert_int_equal(count_occurrences(verdicts, "Deadlock: "), count_occurrences(verdicts, "\n"));
    assert_contains(verdicts, "Deadlock: ");
}

static void a_hung_command_that_was_killed_is_still_explained(UNUSED void **state)
{
    struct child *bank = start_bank();
    struct child *recorder = child_start("psample -p %d -o bank.smp", bank->pid);
    WAIT_UNTIL(run_shell("grep -q '^#: deadlock' bank.smp").status == 0);
    child_kill(bank);
    assert_int_equal(child_wait(recorder).status, 0);
    char *text = run_ok("psample-report --format hang bank.smp");
    assert_matches(text, "^Deadlock: ");
    assert_contains(text, "The process ended during the recording");
}

int main(UNUSED int argc, char **argv)
{
    tests_enter_whole_view(argv[0]);
    const struct CMUnitTest tests[] = {
        HANG_TEST(the_first_lines_name_the_deadlock),
        HANG_TEST(a_kept_recording_gives_the_same_report_later),
        HANG_TEST(the_last_of_thousands_of_threads_is_watched_too),
        HANG_TEST(an_idle_parent_points_to_its_children),
        HANG_TEST(with_no_viewer_the_recording_is_kept),
        HANG_TEST(the_viewer_is_found_on_the_path_and_its_failure_is_told),
        HANG_TEST(a_hostile_name_stays_text),
        HANG_CASE("static glibc", other_builds_of_glibc_are_read, "gcc -O2 -static"),
        HANG_CASE("i386 glibc", other_builds_of_glibc_are_read, "gcc -O2 -m32"),
        HANG_TEST(musl_gives_an_owner_only_where_it_records_one),
        HANG_TEST(owners_are_found_across_pid_namespaces),
        HANG_TEST(an_inherited_flock_is_found_from_inside_a_pid_namespace),
        HANG_TEST(other_processes_are_never_stopped),
        HANG_TEST(until_hang_waits_for_the_hang),
        HANG_TEST(every_rotated_file_has_the_evidence),
        HANG_TEST(a_hung_command_that_was_killed_is_still_explained),
    };
    return RUN_TESTS(tests);
}
