/* Importing takes time in proportion to the input, and memory that does not follow it. */
#include "base/array.h"
#include "base/cleanup.h"
#include "base/random.h"
#include "tests/support/bench.h"

enum { CALLS = 100000, THREADS = 8, TRACE_THREADS = 1000, CALLS_OF_A_THREAD = 5, TRACES = 100 };

static const char *const views[] = {"syscalls", "positions", "chrome"};

static void write_log(const char *path, int calls)
{
    CLEANUP_FILE FILE *log = fopen(path, "w");
    require(log);
    uint64_t seed = 1;
    for (int i = 0; i < calls; i++) {
        char prefix[64];
        snprintf(prefix, sizeof prefix, "%d %d.%06d", 1000 + i % THREADS, 1700000000 + i / 1000,
                 i % 1000 * 1000);
        fprintf(log, "%s %s(3</var/lib/data/file>, ", prefix, i % 3 ? "read" : "write");
        if (i % 4 == 0)
            fprintf(log, " <unfinished ...>\n%s <... %s resumed>", prefix,
                    i % 3 ? "read" : "write");
        fprintf(log, "\"some of the data, number %d\"..., 4096) = 4096 <0.%06d>\n", i,
                (int)random_below(&seed, 999));
    }
}

static void compare(const char *what, struct run small, struct run large, double times)
{
    bench_at_most(test_format("%s: time", what), seconds(large.elapsed) / seconds(small.elapsed),
                  1.25 * times, "x");
    bench_at_most(test_format("%s: memory", what),
                  (double)large.peak_memory / (double)small.peak_memory, 1.25, "x");
}

static void strace_logs(void **state UNUSED)
{
    write_log("small", CALLS);
    write_log("large", 10 * CALLS);
    assert_contains(run_ok("psample-report --format syscalls large"), "1,000,000 syscalls");
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        struct run small = bench_median(3, "psample-report --format %s small >/dev/null", views[i]);
        struct run large = bench_median(3, "psample-report --format %s large >/dev/null", views[i]);
        bench_figure(test_format("%s, 1,000,000 calls of strace", views[i]), seconds(large.elapsed),
                     "s");
        compare(test_format("%s, 10 times the calls", views[i]), small, large, 10);
    }
}

static void write_trace(const char *path)
{
    FILE *text = fopen("description", "w");
    require(text);
    for (int i = 0; i < TRACE_THREADS * CALLS_OF_A_THREAD; i++) {
        int tid = 100 + i / CALLS_OF_A_THREAD;
        fprintf(text, "%d 0 syscall_entry_read @tid=%d @pid=100 fd=3\n", 100 * i, tid);
        fprintf(text, "%d 0 syscall_exit_read @tid=%d @pid=100 ret=1\n", 100 * i + i % 97, tid);
    }
    fclose(text);
    run_ok("%s %s <description", source_path("fixtures/ctf/write_trace.py"), path);
}

static void many_traces(void **state UNUSED)
{
    write_trace("one");
    run_ok("mkdir all && for n in $(seq %d); do cp -rl one all/$n; done", TRACES);
    assert_contains(run_ok("psample-report --format syscalls all | tail -n 40"),
                    "500,000 syscalls");
    for (size_t i = 0; i < COUNT_OF(views); i++)
        compare(test_format("%s, 100 traces against one", views[i]),
                bench_median(3, "psample-report --format %s one >/dev/null", views[i]),
                bench_median(1, "psample-report --format %s all >/dev/null", views[i]), TRACES);
    bench_figure("syscalls of a trace, against babeltrace2 printing it",
                 seconds(bench_median(5, "psample-report --format syscalls one").elapsed) /
                     seconds(bench_median(5, "babeltrace2 one >/dev/null").elapsed),
                 "x");
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(strace_logs), TEST(many_traces)};
    return RUN_TESTS(tests);
}
