/* The target cannot tell that it is sampled, whatever happens to psample. */
#include "base/random.h"
#include "format/reader.h"
#include "tests/support/host.h"
#include "tests/support/target.h"

#include <signal.h>

/* Samples until there have been this many stops, however slow the machine is. */
static void interrupt_often(const struct child *target, uint64_t stops)
{
    for (uint64_t done = 0, runs = 0; done < stops; done += recorded_total("run.smp", "stops")) {
        require(runs++ < 100);
        run_ok("psample -q --engine ptrace -p %d -d 0.5 -F 5000 -o run.smp", target->pid);
    }
}

static void assert_noticed_nothing(struct child *target)
{
    assert_left_alone(target->pid);
    struct run run = child_wait(target);
    assert_string_equal(run.err, "");
    assert_string_equal(run.out, "faults 0\n");
}

static void many_interrupts_go_unnoticed(void **state)
{
    struct child *target = target_start("sensitive.c", *state);
    interrupt_often(target, test_repetitions(1500));
    assert_noticed_nothing(target);
}

static uint64_t short_counts_seen_by(struct child *target)
{
    return strtoull(child_wait(target).out + strlen("faults "), NULL, 10);
}

/* The first interrupt can come before the thread is ever seen blocked. */
static void large_transfers_are_spared(void **state)
{
    struct child *target = target_start("sensitive.c", *state);
    struct run run = run_shell("psample --engine ptrace -p %d -F 2000 -s %zu -o run.smp",
                               target->pid, test_repetitions(1500));
    assert_int_equal(run.status, 0);
    uint64_t reported = count_occurrences(read_text("run.smp"), "topic=short-count");
    assert_in_range(reported, 0, 2);
    assert_in_range(short_counts_seen_by(target), 0, reported);
    assert_int_equal(count_occurrences(run.err, "short count"), reported > 0);
}

static void a_short_count_is_reported_and_not_repeated(void **state UNUSED)
{
    struct child *target = target_start("sensitive.c", "zeros");
    struct child *psample = psample_start("--engine ptrace -p %d -F 1000 -o run.smp", target->pid);
    const char *many_rounds_after_it =
        "sed -n '/topic=short-count/,$p' run.smp | grep -c '^#: round' | grep -q ...";
    WAIT_UNTIL(run_shell("%s", many_rounds_after_it).status == 0);
    kill(psample->pid, SIGINT);
    assert_int_equal(count_occurrences(child_wait(psample).err, "short count"), 1);
    assert_in_range(short_counts_seen_by(target), 0, 1);
}

static void no_stop_interrupts_nothing(void **state UNUSED)
{
    struct child *target = target_start("sensitive.c", "zeros");
    struct run run = run_shell("psample --no-stop -p %d -F 1000 -s 300 -o run.smp", target->pid);
    assert_contains(run.err, "no pause");
    assert_contains(read_text("run.smp"), ";s=R");
    assert_noticed_nothing(target);
}

static struct error *count_record(void *count, const struct record *record UNUSED)
{
    ++*(size_t *)count;
    return NULL;
}

static void assert_readable(const char *path)
{
    size_t records = 0;
    struct error *error = recording_read(path, (struct record_sink){count_record, &records});
    if (error)
        test_fail("%s", error->message);
    assert_true(records > 0);
}

static void ending_psample_at_any_moment_harms_nothing(void **state)
{
    static const int signals[] = {SIGKILL, SIGTERM, SIGINT, SIGKILL};
    struct child *target = target_start("sensitive.c", *state);
    uint64_t seed = 1;
    for (size_t i = 0; i < test_repetitions(100); i++) {
        struct child *psample =
            psample_start("-q --engine ptrace -p %d -F 10000 -o run.smp", target->pid);
        usleep((useconds_t)random_below(&seed, 8000));
        kill(-psample->pid, signals[i % 4]);
        assert_int_equal(child_wait(psample).status, signals[i % 4] == SIGKILL ? 128 + SIGKILL : 0);
        assert_left_alone(target->pid);
        assert_true(recorded_total("run.smp", "finished"));
    }
    assert_noticed_nothing(target);
}

static void killing_the_worker_loses_no_signal(void **state UNUSED)
{
    struct child *target = target_start("sensitive.c", "signals");
    uint64_t seed = 2;
    for (size_t i = 0; i < test_repetitions(60); i++) {
        struct child *psample =
            psample_start("-q --engine ptrace -p %d -F 20000 -o run.smp", target->pid);
        pid_t worker = psample_worker(psample);
        /* The file appears with the first write, which is too long to wait for every time. */
        bool has_written = i % 6 == 0;
        if (has_written)
            WAIT_UNTIL(run_shell("grep -q ^E: run.smp").status == 0);
        usleep((useconds_t)random_below(&seed, 3000));
        kill(worker, SIGKILL);
        assert_contains(child_wait(psample).err, "the worker process was killed");
        assert_left_alone(target->pid);
        if (has_written)
            assert_readable("run.smp");
        unlink("run.smp");
    }
    assert_noticed_nothing(target);
}

static void a_suspended_psample_holds_nothing(void **state UNUSED)
{
    struct child *target = target_start("sensitive.c", "waits");
    struct child *psample =
        psample_start("-q --engine ptrace -p %d -F 10000 -o run.smp", target->pid);
    uint64_t seed = 3;
    for (size_t i = 0; i < test_repetitions(100); i++) {
        usleep((useconds_t)random_below(&seed, 3000));
        kill(-psample->pid, SIGTSTP);
        WAIT_UNTIL(thread_state(psample->pid) == 'T');
        assert_left_alone(target->pid);
        kill(-psample->pid, SIGCONT);
        WAIT_UNTIL(thread_state(psample->pid) == 'S');
    }
    kill(psample->pid, SIGTERM);
    assert_int_equal(child_wait(psample).status, 0);
    assert_true(recorded_total("run.smp", "finished"));
    assert_noticed_nothing(target);
}

static void a_full_disk_ends_the_recording_cleanly(void **state UNUSED)
{
    struct child *target = target_start("sensitive.c", "waits");
    struct run run = run_shell("psample --engine ptrace -p %d -F 5000 -o /dev/full", target->pid);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "No space left on device");
    run = run_shell("ulimit -f 61; psample --engine ptrace -p %d -F 5000 -o run.smp", target->pid);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "File too large");
    assert_contains(run_ok("psample-report --format folded run.smp"), "alternate");
    assert_noticed_nothing(target);
}

static void a_closed_or_stalled_pipe_holds_nothing(void **state UNUSED)
{
    struct child *target = target_start("sensitive.c", "waits");
    assert_contains(
        run_shell("psample --engine ptrace -p %d -F 5000 -o - | head -c 100", target->pid).err,
        "Broken pipe");

    run_ok("mkfifo stalled");
    struct child *reader = child_start("sh -c 'exec 3<stalled; echo open; read line'");
    struct child *psample =
        psample_start("--engine ptrace -p %d -F 5000 -o - >stalled", target->pid);
    child_expect(reader, "open");
    assert_contains(run_shell("dd if=/dev/zero of=stalled oflag=nonblock").err, "unavailable");
    uint64_t before = times_run(target->pid);
    WAIT_UNTIL(times_run(target->pid) > before + test_repetitions(5000));
    kill(psample->pid, SIGTERM);
    assert_int_equal(child_wait(psample).status, 1);
    assert_noticed_nothing(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("waits_get_no_eintr_and_keep_their_timeouts", many_interrupts_go_unnoticed,
                  "waits"),
        TEST_CASE("no_signal_is_lost_doubled_or_changed", many_interrupts_go_unnoticed, "signals"),
        TEST_CASE("large_pipe_writes_are_spared", large_transfers_are_spared, "pipe"),
        TEST_CASE("msg_waitall_is_spared", large_transfers_are_spared, "socket"),
        TEST(a_short_count_is_reported_and_not_repeated),
        TEST(no_stop_interrupts_nothing),
        TEST_CASE("ending_psample_gives_no_eintr", ending_psample_at_any_moment_harms_nothing,
                  "waits"),
        TEST_CASE("ending_psample_loses_no_signal", ending_psample_at_any_moment_harms_nothing,
                  "signals"),
        TEST(killing_the_worker_loses_no_signal),
        TEST(a_suspended_psample_holds_nothing),
        TEST(a_full_disk_ends_the_recording_cleanly),
        TEST(a_closed_or_stalled_pipe_holds_nothing),
    };
    return RUN_TESTS(tests);
}
