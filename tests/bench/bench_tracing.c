/* --syscalls by ptrace beside strace, and --func beside ltrace: each a whole run, written to a
 * file. */
#include "base/array.h"
#include "tests/support/bench.h"
#include "tests/support/traced.h"

#include <unistd.h>

enum { SYSCALL_COUNT = 40000, CALL_COUNT = 20000, REPEATS = 3 };

static void bench_syscalls(UNUSED void **state)
{
    char *command = test_format("%s repeat %d", fixture_build("traced_syscalls.c", "gcc -O2 -g"),
                                SYSCALL_COUNT);
    const char *commands[] = {test_format("strace -f -T -ttt -o log %s", command),
                              test_format("psample -q --engine ptrace --syscalls %s", command)};
    struct run runs[2];
    bench_in_turn(REPEATS, 2, commands, runs);
    struct run peer = runs[0], ours = runs[1];
    assert_int_equal(count_occurrences(traced_read("psample.smp").events, "getppid("),
                     count_occurrences(read_text("log"), "getppid("));

    bench_figure("40,000 syscalls, strace -f -T -ttt", seconds(peer.elapsed), "s");
    bench_figure("40,000 syscalls, psample --engine ptrace --syscalls", seconds(ours.elapsed), "s");
    bench_at_least("--syscalls by ptrace against strace",
                   seconds(peer.elapsed) / seconds(ours.elapsed), 1.5, "x");
}

/* The kernel takes a while to retire one run's perf events, and the next would wait for that. */
static int64_t median_from_idle(const char *command)
{
    int64_t times[REPEATS];
    for (size_t i = 0; i < REPEATS; i++) {
        usleep(1500000);
        times[i] = bench_median(1, "%s", command).elapsed;
    }
    qsort(times, REPEATS, sizeof *times, compare_int64);
    return times[REPEATS / 2];
}

static void report(const char *function, const char *engine, int64_t elapsed, int64_t peer,
                   double goal)
{
    assert_int_equal(count_occurrences(traced_read("psample.smp").calls, ":0"), CALL_COUNT);
    assert_lacks(read_text("psample.smp"), "lost-calls");
    bench_figure(test_format("20,000 calls of %s, --engine %s", function, engine), seconds(elapsed),
                 "s");
    bench_at_least(test_format("%s, --engine %s against ltrace", function, engine),
                   seconds(peer) / seconds(elapsed), goal, "x");
}

static void bench_function(void **state)
{
    const char *function = *state;
    char *command =
        test_format("%s repeat %d", fixture_build("traced_calls.c", "gcc -O2 -g"), CALL_COUNT);
    struct run peer = bench_median(REPEATS, "ltrace -T -x %s -L -o log %s", function, command);
    assert_int_equal(count_occurrences(read_text("log"), function), CALL_COUNT);
    bench_figure(test_format("20,000 calls of %s, ltrace -T -x NAME -L", function),
                 seconds(peer.elapsed), "s");
    char *ours = test_format("--func %s %s", function, command);
    report(function, "ptrace", bench_median(REPEATS, "psample -q --engine ptrace %s", ours).elapsed,
           peer.elapsed, 2);
    test_needs_root();
    ours = test_format("psample -q --engine perf %s", ours);
    report(function, "perf", median_from_idle(ours), peer.elapsed, 10);
    bench_figure("the same, straight after another run",
                 seconds(bench_median(REPEATS, "%s", ours).elapsed), "s");
}

int main(void)
{
    const struct CMUnitTest benchmarks[] = {
        TEST(bench_syscalls),
        /* The kernel emulates a push under a uprobe, but steps through a leaf's first instruction.
         */
        TEST_CASE("function_with_a_frame", bench_function, "t_framed"),
        TEST_CASE("leaf_function", bench_function, "t_work"),
    };
    return RUN_TESTS(benchmarks);
}
