/* psample's command line: targets, limits, endings and errors. */
#include "tests/support/host.h"
#include "tests/support/target.h"

#include "base/array.h"

#include <signal.h>
#include <unistd.h>

static void assert_finished(const char *recording)
{
    assert_matches(run_ok("tail -1 %s", recording), "^#: totals .*finished=1");
}

static void it_records_and_says_how_it_went(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "spin");
    struct run run = run_shell("psample -p %d -i 10 -s 40", target->pid);
    assert_int_equal(run.status, 0);
    assert_string_equal(run.out, "");
    assert_matches(run.err,
                   "40 samples in [0-9.]+ s at [0-9.]+ Hz; pause [0-9]+ us.*% of stacks whole");
    assert_string_equal(run_ok("stat -c %%a psample.smp"), "600\n");
    char *recording = read_text("psample.smp");
    assert_matches(recording, test_format("^T: %d$", target->pid));
    assert_matches(recording, "^M: [0-9a-f]+-[0-9a-f]+ r-xp .*/awkward$");
    assert_matches(recording, "^E: t=[0-9]+\\.[0-9]{6};p=[0-9]+;s=R.*;r_" HOST_SAVED_REGISTER
                              "=.*\t[0-9a-f]+ [0-9a-f]+");
    assert_finished("psample.smp");
    assert_string_equal(run_shell("psample -q -p %d -d 50ms", target->pid).err, "");
}

static void several_processes_and_stdout(void **state UNUSED)
{
    struct child *one = target_start("awkward.c", "spin"),
                 *other = target_start("awkward.c", "doze");
    char *stacks = run_ok("psample -p %d,%d -p %d -s 7 -o - | psample-report --format folded -",
                          one->pid, other->pid, one->pid);
    assert_int_equal(folded_count(stacks, ""), 2 * 7);
}

static void max_frames_cuts_stacks_and_says_so(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "doze");
    assert_matches(run_ok("psample -p %d -s 1 --max-frames 2 -o -", target->pid),
                   "end=max-frames.*\t[0-9a-f]+ [0-9a-f]+ \\* ?$");
}

static void a_name_must_be_unambiguous(void **state UNUSED)
{
    char *name = test_format("a-rather-long-name-%d", getpid());
    run_ok("cp %s %s", fixture_build("awkward.c", "gcc -O2 -g"), name);
    assert_contains(run_shell("psample -n %s", name).err, "no process is named");
    struct child *first = child_start("./%s first", name);
    child_expect(first, "ready");
    assert_matches(run_ok("psample -n %s -s 1 -o -", name), test_format("^T: %d$", first->pid));

    struct child *second = child_start("./%s second", name);
    child_expect(second, "ready");
    struct run run = run_shell("psample -n %s", name);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, test_format("%d (./%s first)", first->pid, name));
    assert_contains(run.err, test_format("%d (./%s second)", second->pid, name));
}

static void a_command_keeps_its_streams_and_status(void **state UNUSED)
{
    struct run run = run_shell("echo in | psample -o run.smp sh -c 'cat; exit 7'");
    assert_int_equal(run.status, 7);
    assert_string_equal(run.out, "in\n");
    assert_finished("run.smp");
    assert_int_equal(run_shell("psample -- sh -c 'kill -SEGV $$'").status, 128 + SIGSEGV);
    char *recording = run_ok("psample -o - echo mine");
    assert_ptr_equal(strstr(recording, "#: header"), recording);
    assert_lacks(recording, "\nmine");
    const char *inherited =
        "sh -c 'ulimit -n; nice; ls /proc/self/fd; exec grep ^Sig[BI] /proc/self/status'";
    assert_string_equal(run_ok("ulimit -Sn 200; psample %s", inherited),
                        run_ok("ulimit -Sn 200; %s", inherited));
}

static void a_commands_children_are_followed(void **state UNUSED)
{
    struct child *psample = child_start("psample -o run.smp sh -c '%s spin; true'",
                                        fixture_build("awkward.c", "gcc -O2 -g"));
    WAIT_UNTIL(strstr(run_shell("psample-report --format folded run.smp").out, "spin_for"));
    kill(-psample->pid, SIGTERM);
    assert_int_equal(child_wait(psample).status, 128 + SIGTERM);
    assert_finished("run.smp");
}

static void a_command_outlives_its_recording(void **state UNUSED)
{
    struct child *psample = child_start("psample -s 3 -o run.smp sh -c 'read line; exit 5'");
    WAIT_UNTIL(run_shell("grep -q '^#: totals' run.smp").status == 0);
    assert_int_equal(child_wait(psample).status, 5);
}

static void the_targets_exit_finishes_the_file(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "crowd 4 1");
    struct child *psample = psample_start("-p %d -o run.smp", target->pid);
    kill(target->pid, SIGKILL);
    assert_int_equal(child_wait(psample).status, 0);
    assert_int_equal(count_occurrences(read_text("run.smp"), "#: exit"), 7);
    assert_finished("run.smp");
}

static void a_terminal_gets_a_status_line(void **state UNUSED)
{
    struct child *target = target_start("awkward.c", "spin");
    struct child *terminal = child_start("script -qfec 'exec psample -p %d' screen", target->pid);
    WAIT_UNTIL(run_shell("grep -q 'samples, 1 thread.*Ctrl-C' screen").status == 0);
    child_send(terminal, "\003");
    WAIT_UNTIL(run_shell("grep -q 'of stacks whole' screen").status == 0);
    assert_finished("psample.smp");
}

static void assert_failed_start(const char *command, int status, const char *message)
{
    write_text("kept.smp", "precious\n");
    run_ok("chmod 666 kept.smp");
    struct run run = run_shell("%s", command);
    assert_int_equal(run.status, status);
    assert_contains(run.err, message);
    assert_string_equal(read_text("kept.smp"), "precious\n");
}

static void a_failed_start_says_why_and_keeps_the_file(void **state UNUSED)
{
    assert_failed_start("psample -o kept.smp -p 2147483647", 1, "no such process");
    assert_failed_start("psample -o kept.smp ./absent", 127, "cannot run ./absent");
    assert_failed_start("psample -o absent/run.smp touch ran", 1, "absent/run.smp");
    assert_int_not_equal(access("ran", F_OK), 0);
}

static void a_refused_attach_says_what_to_do(void **state UNUSED)
{
    test_needs_root();
    run_ok("cp %s %s .", fixture_build("awkward.c", "gcc -O2 -g"), build_path("psample"));
    struct child *roots = child_start("./awkward"), *theirs = child_start(AS_NOBODY " ./awkward");
    child_expect(roots, "ready");
    child_expect(theirs, "ready");
    assert_failed_start(test_format(AS_NOBODY " ./psample -o kept.smp -p %d", roots->pid), 1,
                        "belongs to another user");
    assert_failed_start(
        test_format("setpriv --bounding-set -sys_ptrace psample -o kept.smp -p %d", theirs->pid), 1,
        "--cap-add SYS_PTRACE");
}

static void bad_usage_exits_with_2(void **state UNUSED)
{
    static const char *const mistakes[][2] = {
        {"", "name a target"},
        {"-p 2147483647 true", "one kind of target"},
        {"-p redis", "use -n"},
        {"-p 2147483647,", "not a list"},
        {"-F 0 true", "--frequency: '0'"},
        {"-i 1e3 true", "--interval: '1e3'"},
        {"-d -1 true", "--duration: '-1'"},
        {"-s 1.5 true", "whole number"},
        {"--unwinder dwarf true", "cfi, libunwind, fp"},
        {"--json true", "--json goes with --dump"},
        {"--keep 2 true", "--keep goes with --rotate"},
        {"--ready-fd 77 true", "not open"},
        {"--fast true", "'--fast'"},
        {"-o", "--output needs a value"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        struct run run = run_shell("psample %s", mistakes[i][0]);
        assert_contains(run.err, mistakes[i][1]);
        assert_int_equal(run.status, 2);
    }
    assert_int_not_equal(access("psample.smp", F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_records_and_says_how_it_went),
        TEST(several_processes_and_stdout),
        TEST(max_frames_cuts_stacks_and_says_so),
        TEST(a_name_must_be_unambiguous),
        TEST(a_command_keeps_its_streams_and_status),
        TEST(a_commands_children_are_followed),
        TEST(a_command_outlives_its_recording),
        TEST(the_targets_exit_finishes_the_file),
        TEST(a_terminal_gets_a_status_line),
        TEST(a_failed_start_says_why_and_keeps_the_file),
        TEST(a_refused_attach_says_what_to_do),
        TEST(bad_usage_exits_with_2),
    };
    return RUN_TESTS(tests);
}
