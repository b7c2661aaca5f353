/* --syscalls beside strace, and --func beside ltrace: each a whole run, written to a file. */
#include "tests/support/bench.h"
#include "tests/support/traced.h"

#include <unistd.h>

enum { SYSCALL_COUNT = 40000, CALL_COUNT = 20000, REPEATS = 3 };

static void bench_syscalls(UNUSED void **state)
{
    char *command = test_format("%s repeat %d", fixture_build("traced_syscalls.c", "gcc -O2 -g"),
                                SYSCALL_COUNT);
    struct run peer = bench_median(REPEATS, "strace -f -T -ttt -o log %s", command);
    struct run ours = bench_median(REPEATS, "psample -q --syscalls %s", command);
    assert_int_equal(count_occurrences(traced_read("psample.smp").events, "getppid("),
                     count_occurrences(read_text("log"), "getppid("));

    bench_figure("40,000 syscalls, strace -f -T -ttt", seconds(peer.elapsed), "s");
    bench_figure("40,000 syscalls, psample --syscalls", seconds(ours.elapsed), "s");
    bench_at_least("--syscalls against strace", seconds(peer.elapsed) / seconds(ours.elapsed), 1.5,
                   "x");
}

static void compare_engine(const char *engine, const char *function, const char *command,
                           int64_t peer, double goal)
{
    struct run ours =
        bench_median(REPEATS, "psample -q --engine %s --func %s %s", engine, function, command);
    assert_int_equal(count_occurrences(traced_read("psample.smp").calls, ":0"), CALL_COUNT);
    assert_lacks(read_text("psample.smp"), "lost-");
    bench_figure(test_format("20,000 calls of %s, --engine %s", function, engine),
                 seconds(ours.elapsed), "s");
    bench_at_least(test_format("%s, --engine %s against ltrace", function, engine),
                   seconds(peer) / seconds(ours.elapsed), goal, "x");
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
    compare_engine("ptrace", function, command, peer.elapsed, 2);
    test_needs_root();
    compare_engine("perf", function, command, peer.elapsed, 10);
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
