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

static void compare_engine(const char *engine, const char *command, int64_t peer, double goal)
{
    struct run ours =
        bench_median(REPEATS, "psample -q --engine %s --func t_work %s", engine, command);
    struct traced traced = traced_read("psample.smp");
    assert_int_equal(strlen(traced.calls), CALL_COUNT * strlen(" t_work:0"));
    bench_figure(test_format("20,000 calls, --engine %s", engine), seconds(ours.elapsed), "s");
    bench_figure(test_format("probe cost, --engine %s", engine), seconds(traced.probe_cost) * 1e6,
                 "us");
    bench_at_least(test_format("--func --engine %s against ltrace", engine),
                   seconds(peer) / seconds(ours.elapsed), goal, "x");
}

static void bench_functions(UNUSED void **state)
{
    char *command =
        test_format("%s repeat %d", fixture_build("traced_calls.c", "gcc -O2 -g"), CALL_COUNT);
    struct run peer = bench_median(REPEATS, "ltrace -T -x t_work -L -o log %s", command);
    assert_int_equal(count_occurrences(read_text("log"), "t_work("), CALL_COUNT);
    bench_figure("20,000 calls, ltrace -T -x NAME -L", seconds(peer.elapsed), "s");
    compare_engine("ptrace", command, peer.elapsed, 2);
    test_needs_root();
    compare_engine("perf", command, peer.elapsed, 10);
}

int main(void)
{
    const struct CMUnitTest benchmarks[] = {TEST(bench_syscalls), TEST(bench_functions)};
    return RUN_TESTS(benchmarks);
}
