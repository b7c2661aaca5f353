#include "tests/support/classic.h"
#include "tests/support/family.h"
#include "tests/support/reread.h"
#include "tests/support/target.h"

#include <signal.h>

static void each_rotated_file_stands_alone(void **state UNUSED)
{
    struct child *target = target_start("workloads.c", "threads");
    struct child *psample = psample_start("-p %d --rotate 300ms -o run.smp.gz", target->pid);
    /* A thread that has slept since the first file is in a later one too. */
    const char *later_file = "f=$(ls run.* | sed '1,2d; $d' | tail -1) && [ -n \"$f\" ] && ";
    WAIT_UNTIL(run_shell("%s psample-report --format folded $f >stacks && grep sleeper stacks && "
                         "grep 'main;shares;three_quarters' stacks && gzip -dc $f >later",
                         later_file)
                   .status == 0);
    kill(psample->pid, SIGTERM);
    assert_int_equal(child_wait(psample).status, 0);
    assert_int_equal(classic_read(read_text("later")).threads, 3);
    assert_string_equal(run_ok("stat -c %%a run.* | uniq"), "600\n");
    assert_string_equal(run_ok("psample-report --format folded run.* | grep -c sleeper"), "1\n");
}

static void a_compressed_recording_survives_a_kill(void **state)
{
    const char *path = *state;
    struct child *target = target_start("workloads.c", "shares");
    struct child *psample = psample_start("-p %d -o %s", target->pid, path);
    WAIT_UNTIL(access(path, F_OK) == 0 && count_occurrences(reread_file(path).text, ";s=R") >= 10);
    pid_t worker = only_child_of(psample->pid);
    require(kill(worker, SIGKILL) == 0);
    child_wait(psample);
    struct run report = run_shell("psample-report --format folded %s", path);
    assert_int_equal(report.status, 0);
    assert_contains(report.err, "cut short");
    assert_true(folded_count(report.out, "") >= 10);
    assert_contains(report.out, "main;shares");
}

static void a_file_size_limit_ends_the_recording_readably(void **state UNUSED)
{
    struct child *target = target_start("workloads.c", "shares");
    struct run run = run_shell("ulimit -f 200; psample --no-store -F 1000 -p %d", target->pid);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "cannot write psample.smp: File too large");
    assert_contains(run_ok("psample-report --format folded"), "main;shares");
    assert_left_alone(target->pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_rotated_file_stands_alone),
        TEST_CASE("kill_gzip", a_compressed_recording_survives_a_kill, "run.smp.gz"),
        TEST_CASE("kill_zstd", a_compressed_recording_survives_a_kill, "run.smp.zst"),
        TEST(a_file_size_limit_ends_the_recording_readably),
    };
    return RUN_TESTS(tests);
}
