#include "base/file.h"
#include "sampler/engine/perf/events.h"
#include "sampler/record/kernel_names.h"
#include "tests/support/classic.h"
#include "tests/support/family.h"
#include "tests/support/host.h"
#include "tests/support/perf.h"
#include "tests/support/target.h"

#include <fcntl.h>
#include <signal.h>

/* Root with no capabilities is an ordinary user to perf, and can still read the build. */
#define UNPRIVILEGED "setpriv --bounding-set=-all --inh-caps=-all"

static char *workloads(void)
{
    return fixture_build("workloads.c", "gcc -O2 -g");
}

static char *folded(const char *options)
{
    return run_ok("psample-report --format folded %s psample.smp", options);
}

static size_t count_in_recording(const char *part)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    size_t count = 0;
    if (!file_read_at(AT_FDCWD, "psample.smp", SIZE_MAX / 2, &text))
        return 0;
    for (const char *at = buffer_string(&text);
         (at = memchr(at, *part, text.length - (size_t)(at - text.data))); at++)
        count += strncmp(at, part, strlen(part)) == 0;
    return count;
}

/* Records until the text has come so many times, however slow the machine is. */
static void record_until(struct child *psample, const char *part, size_t count)
{
    /* The file grows only a few times a second. */
    WAIT_UNTIL(count_in_recording(part) >= count || usleep(50000));
    kill(psample->pid, SIGINT);
    struct run run = child_wait(psample);
    if (run.status)
        test_fail("psample: %s", run.err);
}

static void assert_percent(const char *stacks, const char *part, const char *whole, uint64_t least,
                           uint64_t most)
{
    uint64_t total = folded_count(stacks, whole), count = folded_count(stacks, part);
    if (!total || count * 100 < least * total || count * 100 > most * total)
        test_fail("%s is not %d to %d%% of \"%s\" in:\n%s", part, (int)least, (int)most, whole,
                  stacks);
}

static void rounds_count_each_thread_once_and_stop_none(void **state UNUSED)
{
    test_needs_perf();
    struct child *target = target_start("workloads.c", "threads");
    record_until(psample_start("--engine perf -F 1000 -p %d", target->pid), ";s=R", 1500);
    const char *stacks = folded("");
    assert_percent(stacks, "sleeper", "", 30, 37);
    assert_percent(stacks, "main;", "", 25, 37);
    assert_percent(stacks, "three_quarters;", "shares;", 60, 90);
    assert_int_equal(count_in_recording(" stops="), 0);
    assert_int_equal(classic_read(read_text("psample.smp")).threads, 3);
    assert_left_alone(target->pid);
}

static void a_sample_has_the_time_of_its_round(void **state UNUSED)
{
    test_needs_perf();
    struct child *target = target_start("workloads.c", "shares");
    record_until(psample_start("--engine perf -F 200 -p %d", target->pid), ";r_" HOST_PC "=", 30);
    const char *compare = "awk -F'[=; ]' '/^#: round/ {round = $4} /^E:/ && $3 < round'";
    assert_string_equal(run_ok("%s psample.smp", compare), "");
}

static void deep_stacks_are_whole(void **state)
{
    test_needs_perf();
    struct child *target = target_start("workloads.c", "deep");
    struct child *psample = psample_start("%s %s -p %d", (const char *)*state,
                                          test_is_emulated() ? "-F 100" : "", target->pid);
    /* Forty frames of one return address, and more beyond them. */
    WAIT_UNTIL(strtol(run_shell("grep -cE '\t([0-9a-f]+ ){44,}[0-9a-f]+$' psample.smp").out, NULL,
                      10) >= 50);
    record_until(psample, "\nE: ", 1);
    assert_matches(folded(""), "main;(descend;){41}shares;three_quarters");
}

static void a_stack_beyond_the_largest_copy_is_marked(void **state UNUSED)
{
    test_needs_perf();
    struct child *target = target_start("workloads.c", "too-deep");
    record_until(psample_start("--engine perf -F 500 -p %d", target->pid), ";end=copy-cut\t", 20);
    assert_lacks(folded(""), "main;descend");
}

static void kernel_frames_are_named(void **state UNUSED)
{
    test_needs_kernel_profiling();
    if (strtoull(run_ok("grep -m1 ' [Tt] ' /proc/kallsyms"), NULL, 16) == 0)
        test_skip("the kernel's addresses are hidden");
    struct child *target = target_start("workloads.c", "kernel");
    record_until(psample_start("--engine perf -F 500 -p %d", target->pid), ";ik=1", 50);
    assert_matches(folded(""), "main;read_zeros;[^ ]*read[^ ]*;vfs_read");
}

static void kernel_hits_are_counted_without_the_right_to_see_them(void **state UNUSED)
{
    test_needs_root();
    test_needs_perf();
    if (perf_setting("paranoid", 0) != 2)
        test_skip("kernel.perf_event_paranoid is not 2");
    run_ok(UNPRIVILEGED " psample --engine perf -F 1000 %s kernel 1500", workloads());
    assert_true(count_in_recording(";end=in-kernel\t") * 2 > count_in_recording(";s=R"));
    assert_int_equal(count_in_recording(";k="), 0);
    run_ok(UNPRIVILEGED " psample -e cpu-clock -F 1000 %s kernel 500", workloads());
    assert_true(count_in_recording("topic=kernel-hits count=") > 0);
    run_ok(UNPRIVILEGED " psample --engine perf -F 1000 %s shares 30000", workloads());
    assert_percent(folded(""), "unit_of_work", "", 50, 100);

    assert_contains(run_shell(UNPRIVILEGED " psample -a -d 1").err,
                    "sysctl kernel.perf_event_paranoid=0");
    assert_contains(run_shell(UNPRIVILEGED " psample -e cs true").err,
                    "sysctl kernel.perf_event_paranoid=1");
}

static void the_default_engine_falls_back_on_perf(void **state UNUSED)
{
    test_needs_perf();
    struct child *target = target_start("workloads.c", "shares");
    record_until(psample_start("--no-stop -F 500 -p %d", target->pid), ";r_" HOST_PC "=", 50);
    assert_percent(folded(""), "main;shares", "", 50, 100);
    assert_int_equal(count_in_recording(" stops="), 0);
}

static void page_faults_fall_on_their_line(void **state UNUSED)
{
    test_needs_perf();
    run_ok("psample -e page-faults -c 50 %s faults 100", workloads());
    assert_matches(read_text("psample.smp"), "^#: header .* event=page-faults period=50");
    /* The counter of each processor keeps a remainder. */
    assert_in_range(folded_count(folded(""), "main;touch_pages"), 150, 202);
    int line = source_line_of("fixtures/programs/workloads.c", "the line that faults");
    assert_contains(run_ok("psample-report --format events psample.smp"),
                    test_format("workloads.c:%d", line));
}

static void with_a_frequency_each_sample_counts_for_its_period(void **state UNUSED)
{
    test_needs_perf();
    struct child *target = target_start("workloads.c", "faults");
    record_until(psample_start("-e faults -F 200 -p %d", target->pid), ";n=", 10);
    assert_matches(read_text("psample.smp"), "^#: header .* event=page-faults period=1( |$)");
    assert_true(folded_count(folded(""), "touch_pages") > count_in_recording("\nE: "));
}

static void context_switches_show_where_a_thread_sleeps(void **state UNUSED)
{
    test_needs_kernel_profiling();
    run_ok("psample -e context-switches -c 1 %s naps 50", workloads());
    assert_in_range(folded_count(folded(""), "main;take_naps;"), 40, 500);
}

static void threads_born_later_are_sampled(void **state UNUSED)
{
    test_needs_perf();
    struct child *target = target_start("workloads.c", "late-thread");
    struct child *psample = psample_start("-e cpu-clock -F 1000 -p %d", target->pid);
    child_send(target, "x");
    record_until(psample, "\nE: ", 50);
    assert_percent(folded(""), ";shares;", "", 80, 100);
}

static void children_are_followed_only_when_asked(void **state UNUSED)
{
    test_needs_perf();
    for (int follows = 0; follows < 2; follows++) {
        struct child *shell =
            child_start("sh -c 'echo ready; read go; %s shares 5000; read stop'", workloads());
        child_expect(shell, "ready");
        struct child *psample =
            psample_start("-e cpu-clock -F 2000 %s -p %d", follows ? "-f" : "", shell->pid);
        child_send(shell, "\n");
        child_expect(shell, "took");
        record_until(psample, "#: header", 0);
        assert_int_equal(count_in_recording("#: process ") > 1, follows);
        if (follows)
            assert_contains(folded(""), "main;shares;three_quarters");
    }
}

static void lost_samples_are_counted(void **state UNUSED)
{
    enum { FAULTS = 100 * 200 };
    test_needs_perf();
    struct child *shell = child_start(
        "sh -c 'echo ready; read go; %1$s faults 200; read go; %1$s faults 1; read stop'",
        workloads());
    child_expect(shell, "ready");
    struct child *psample = psample_start("-e page-faults -c 1 -f -p %d", shell->pid);
    pid_t worker = only_child_of(psample->pid);
    require(kill(worker, SIGSTOP) == 0);
    WAIT_UNTIL(all_threads_untraced_in(worker, "T"));
    /* The kernel tells of a loss in the next record on that processor. */
    run_ok("taskset -pc $(cut -d' ' -f39 /proc/%1$d/stat) %1$d", shell->pid);
    child_send(shell, "\n");
    child_expect(shell, "took");
    kill(worker, SIGCONT);
    WAIT_UNTIL(count_in_recording("\nE: ") >= 20);
    child_send(shell, "\n");
    child_expect(shell, "took");
    record_until(psample, "\nE: ", 1);
    uint64_t lost = strtoull(run_ok("sed -n 's/.*topic=lost-samples count=//p' psample.smp | "
                                    "awk '{n += $1} END {print n}'"),
                             NULL, 10);
    assert_true(lost > 0);
    assert_in_range(lost + count_in_recording("\nE: "), FAULTS, FAULTS + 2000);
}

static char *stacks_of_process(const char *pid)
{
    return folded(test_format("--pid %ld", strtol(pid, NULL, 10)));
}

static void machine_wide_sees_old_and_short_lived_processes(void **state UNUSED)
{
    test_needs_machine_wide_perf();
    struct child *old = target_start("workloads.c", "deep");
    struct child *psample = psample_start("-a -F 500 --no-store");
    const char *brief = run_ok("sh -c 'echo $$; exec %s shares 10000'", workloads());
    record_until(psample, test_format(";p=%d;", old->pid), 20);
    assert_matches(read_text("psample.smp"), "^#: header .* machine_wide=1");
    assert_percent(stacks_of_process(test_format("%d", old->pid)), "main;descend", "", 90, 100);
    assert_percent(stacks_of_process(brief), "main;shares;", "", 40, 100);
}

static void machine_wide_sees_into_containers(void **state UNUSED)
{
    test_needs_root();
    test_needs_machine_wide_perf();
    if (run_shell("mkdir inside && unshare -mpf mount -t tmpfs none inside").status)
        test_skip("namespaces are not allowed");
    struct child *psample = psample_start("-a -F 500 --no-store");
    struct child *container = child_start(
        "unshare -mpf sh -c 'mount -t tmpfs none inside; cp %1$s inside/app; cp %1$s inside/brief; "
        "for i in 1 2 3 4 5; do inside/brief shares 2000; done >/dev/null; "
        "inside/app shares & wait'",
        workloads());
    child_expect(container, "ready");
    pid_t pid = only_child_of(only_child_of(container->pid));
    record_until(psample, test_format(";p=%d;", pid), 30);
    const char *text = read_text("psample.smp");
    assert_matches(text, test_format("^#: process .* pid=%d .*inner_pid=[0-9]+ .*name=app", pid));
    assert_matches(text, test_format("^#: mapping .* pid=%d build_id=.*\nM: .*/inside/app$", pid));
    assert_matches(text, "^#: mapping .* build_id=.*\nM: .*/inside/brief$");
    assert_matches(text, test_format("^E: .*;p=%d;.*\t([0-9a-f]+ ){5,}[0-9a-f]+$", pid));
}

static void what_is_missing_is_named(void **state UNUSED)
{
    struct run run = run_shell("psample -e cycels true");
    assert_int_equal(run.status, 2);
    assert_contains(run.err, "page-faults");

    write_text("psample.smp", "old\n");
    run = run_shell("%s psample --engine perf touch started",
                    fixture_build("forbid_perf.c", "gcc -O2"));
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "seccomp");
    assert_string_equal(run_ok("cat *"), "old\n");
    assert_int_not_equal(access("started", F_OK), 0);

    test_needs_perf();
    assert_contains(run_shell("psample -e cpu-clock -c 10 true").err, "at least 10000");
    run = run_shell("psample -e cycles %s shares 5000", workloads());
    if (run.status)
        assert_contains(run.err, "cannot sample cycles");
    else
        assert_contains(read_text("psample.smp"), " event=cycles ");
}

static struct error *append_name(void *context, const struct record *record)
{
    const struct code_name_record *name = &record->code_name;
    buffer_printf(context, "%s %x+%x;", name->name, (unsigned)name->start, (unsigned)name->size);
    return NULL;
}

static void kernel_names_are_sent_once_and_only_for_code(void **state UNUSED)
{
    CLEANUP(kernel_names_deinit) struct kernel_names names = {0};
    CLEANUP(buffer_deinit) struct buffer sent = {0};
    kernel_names_parse(&names, "0300 t driver_poll\t[driver]\n0100 T __first\n0100 T first\n"
                               "0200 D table\n0000 T hidden\n0400 t distant\nf00000 t last\n");
    const uint64_t frames[] = {0x300, 0x200, 0x150, 0x250, 0x50, 0x500};
    struct record_sink sink = {append_name, &sent};
    kernel_names_announce(&names, frames, COUNT_OF(frames), sink);
    kernel_names_announce(&names, frames, COUNT_OF(frames), sink);
    kernel_names_forget_sent(&names);
    kernel_names_announce(&names, frames, 1, sink);
    assert_string_equal(buffer_string(&sent),
                        "driver_poll 300+100;first 100+100;driver_poll 300+100;");
}

int main(int argc UNUSED, char **argv)
{
    tests_enter_pid_namespace(argv[0]);
    const struct CMUnitTest tests[] = {
        TEST(rounds_count_each_thread_once_and_stop_none),
        TEST(a_sample_has_the_time_of_its_round),
        TEST_CASE("deep_stacks_in_rounds", deep_stacks_are_whole, "--engine perf -F 500"),
        TEST_CASE("deep_stacks_by_event", deep_stacks_are_whole, "-e cpu-clock -F 2000"),
        TEST(a_stack_beyond_the_largest_copy_is_marked),
        TEST(kernel_frames_are_named),
        TEST(kernel_hits_are_counted_without_the_right_to_see_them),
        TEST(the_default_engine_falls_back_on_perf),
        TEST(page_faults_fall_on_their_line),
        TEST(with_a_frequency_each_sample_counts_for_its_period),
        TEST(context_switches_show_where_a_thread_sleeps),
        TEST(threads_born_later_are_sampled),
        TEST(children_are_followed_only_when_asked),
        TEST(lost_samples_are_counted),
        TEST(machine_wide_sees_old_and_short_lived_processes),
        TEST(machine_wide_sees_into_containers),
        TEST(what_is_missing_is_named),
        TEST(kernel_names_are_sent_once_and_only_for_code),
    };
    return RUN_TESTS(tests);
}
