/* What scripts and people act on: exit statuses, --until-hang, and the first screen. */
#include "tests/support/corpus/program.h"
#include "tests/support/hang_report.h"

#include "format/verdict.h"

static struct corpus_program start(const char *source, const char *name)
{
    const struct corpus_row row = {.name = name, .source = source, .arguments = name};
    return corpus_start(test_own(mem_copy(&row, sizeof row)));
}

static void check_exits_with_3_for_a_hang(UNUSED void **state)
{
    struct corpus_program hung = start("hung_locks.c", "inversion");
    pid_t well = start("healthy.c", "idle-pool").pid;
    assert_int_equal(run_shell("psample --dump -p %d", hung.pid).status, 0);
    struct run run = run_shell("psample --dump --check --json -p %d -o hung.smp", hung.pid);
    assert_int_equal(run.status, EXIT_HANG_FOUND);
    json_object *report = report_parse(run.out);
    assert_string_equal(report_text(report, "hung"), "true");
    assert_string_equal(report_text(report_thread(report, "audit"), "waits_for.holders_are"),
                        "recorded");
    assert_string_equal(
        report_text(report_parse(run_ok("psample --dump --check --json -p %d -o well.smp", well)),
                    "hung"),
        "false");

    assert_int_equal(run_shell("psample-report --format hang --check hung.smp").status,
                     EXIT_HANG_FOUND);
    run_ok("psample-report --format hang --check well.smp");
    assert_int_equal(run_shell("psample --dump --check --core %s", corpus_make_core(&hung)).status,
                     EXIT_HANG_FOUND);
    assert_int_equal(run_shell("psample --check -p %d", well).status, 2);
}

static void until_hang_fires_on_what_is_sure_enough(UNUSED void **state)
{
    static const struct {
        const char *source, *name, *flags, *title; /* with no title, it must not fire */
    } cases[] = {
        {"hung_processes.c", "request-unanswered", "", NULL},
        {"hung_processes.c", "fifo-without-reader", "--suspected", "Blocked"},
        {"hung_processes.c", "both-sides-write", "", "Blocked"},
        {"hung_processes.c", "child-stopped", "", "Blocked"},
        {"hung_locks.c", "owner-exited", "", "Abandoned lock"},
        {"hung_waits.c", "lost-wakeup", "", "Blocked"},
        {"hung_waits.c", "stale-flag", "", "Spinning"},
        {"healthy.c", "shell-sleeps", "--suspected", NULL},
        {"healthy.c", "main-awaits-shutdown", "--suspected", NULL},
        {"healthy.c", "driven-by-timer", "--suspected", NULL},
    };
    struct child *watchers[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        watchers[i] = child_start("psample --until-hang 1 %s -d %d -o %s.smp -p %d", cases[i].flags,
                                  cases[i].title ? 60 : 2, cases[i].name,
                                  start(cases[i].source, cases[i].name).pid);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int status = child_wait(watchers[i]).status;
        if (status != (cases[i].title ? EXIT_HANG_FOUND : 0))
            test_fail("status %d for %s", status, cases[i].name);
        if (cases[i].title)
            assert_matches(run_ok("psample-report --format hang %s.smp", cases[i].name),
                           test_format("\\`%s: ", cases[i].title));
    }
}

static void library_frames_are_folded_unless_verbose(UNUSED void **state)
{
    pid_t pid = start("futures.cc", "observer-reenters").pid;
    char *text = run_ok("psample --dump -p %d", pid);
    assert_matches(text, "itself\n +std::lock_guard<std::mutex>::lock_guard at [^\n]*\n"
                         " +[^\n]*Subject::subscribe at futures.cc");
    assert_matches(text, "main at futures.cc:[0-9]+\n\\'");
    assert_lacks(text, "__invoke_impl");
    text = run_ok("psample --dump -v -p %d", pid);
    assert_contains(text, "__invoke_impl");
    assert_contains(text, "pthread_mutex_lock");
    assert_contains(text, " _start ");
}

static void a_runtime_that_is_not_understood_is_named_first(UNUSED void **state)
{
    struct child *perl = start_hung("perl -e '$| = 1; print \"ready\\n\"; sleep 600'");
    assert_matches(run_ok("psample --dump -p %d", perl->pid),
                   "\\`Waiting: .*cannot see into Perl here, but `perl -d` can");
    assert_string_equal(report_text(report_dump(perl->pid), "certainty"), "suspected");
}

static char *report_on(const char *samples)
{
    write_text("run.smp",
               test_format("#: header version=1 t=100 event=wall interval=0.01\n"
                           "#: process t=100 pid=1 machine=x86_64 name=app\n"
                           "T: 1\n#: thread t=100 pid=1 tid=1 name=app\n#: round t=100\n%s"
                           "#: round t=101\n#: totals t=101\n",
                           samples));
    return run_ok("psample-report --format hang run.smp 2>&1");
}

static void a_thread_that_may_not_be_read_is_not_idle(UNUSED void **state)
{
    char *text = report_on("E: t=100.000000;p=1;s=S;h=1;end=denied\t\n");
    assert_matches(text, "\\`Unknown: psample may not read 1 thread");
    assert_lacks(text, "idle");
}

static void no_warning_stands_above_the_verdict(UNUSED void **state)
{
    char *text = report_on("E: t=100.000000;p=1;s=S;sc=34;h=1\t1000\n"
                           "#: note t=100.5 topic=cpu-wait count=1 text=overloaded\n"
                           "#: note t=100.5 topic=lost count=1 text=something%20was%20lost\n");
    assert_matches(text, "\\`Idle: (.*\n)+.*something was lost");
    assert_lacks(text, "overloaded");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(check_exits_with_3_for_a_hang),
        HANG_TEST(until_hang_fires_on_what_is_sure_enough),
        HANG_TEST(library_frames_are_folded_unless_verbose),
        HANG_TEST(a_runtime_that_is_not_understood_is_named_first),
        HANG_TEST(a_thread_that_may_not_be_read_is_not_idle),
        HANG_TEST(no_warning_stands_above_the_verdict),
    };
    return RUN_TESTS(tests);
}
