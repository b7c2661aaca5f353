/* --syscalls from tracepoints, beside strace and perf trace. Each writes to a file, and a time is
 * that of a whole run, start-up included. */
#include "base/array.h"
#include "tests/support/bench.h"
#include "tests/support/traced.h"

#include <stdlib.h>

#define DD "dd if=/dev/zero of=/dev/null bs=1 status=none count="
#define STRACE "strace -f -T -ttt -o log"
#define PERF_TRACE "perf trace -o log"
#define OURS "psample -q --engine perf"

enum { REPEATS = 3 };

static long count_lines(const char *pattern, const char *path)
{
    return atol(run_shell("grep -c '%s' %s", pattern, path).out);
}

static void all_calls(UNUSED void **state)
{
    enum { READS = 100000 };
    test_needs_tracepoints();
    double peer = seconds(bench_median(1, STRACE " " DD "%d", READS).elapsed);
    assert_int_equal(count_lines(" read(0, ", "log"), READS);
    double perf = seconds(bench_median(1, PERF_TRACE " " DD "%d", READS).elapsed);
    long perf_reads = count_lines(" read(fd: 0\\| read(buf", "log");
    double ours = seconds(bench_median(REPEATS, OURS " --syscalls " DD "%d", READS).elapsed);
    assert_int_equal(count_lines("name=read arguments=0<", "psample.smp"), READS);

    bench_figure("200,000 syscalls, untraced",
                 seconds(bench_median(REPEATS, DD "%d", READS).elapsed), "s");
    bench_figure("  strace -f -T -ttt", peer, "s");
    bench_figure("  perf trace", perf, "s");
    bench_figure("  perf trace, share of the reads in its log", 100.0 * (double)perf_reads / READS,
                 "%");
    bench_figure("  psample --engine perf --syscalls", ours, "s");
    bench_at_least("all calls, against strace", peer / ours, 10, "x");
}

static void one_rare_call(UNUSED void **state)
{
    test_needs_tracepoints();
    const char *commands[] = {
        DD "2000000",
        STRACE " --seccomp-bpf -e trace=openat " DD "2000000",
        PERF_TRACE " -e openat " DD "2000000",
        OURS " --syscalls=openat " DD "2000000",
        OURS " --syscalls=openat -o nothing.smp true",
    };
    static const char *const names[] = {
        "4,000,000 syscalls, untraced",
        "  strace --seccomp-bpf -e trace=openat",
        "  perf trace -e openat",
        "  psample --engine perf --syscalls=openat",
        "  of which psample's start and end",
    };
    struct run runs[COUNT_OF(commands)];
    bench_in_turn(REPEATS, COUNT_OF(commands), commands, runs);
    run_ok("%s", commands[1]);
    assert_int_equal(count_lines("name=openat", "psample.smp"), count_lines("openat(", "log"));
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        bench_figure(names[i], seconds(runs[i].elapsed), "s");
    bench_at_most("one rare call, against strace --seccomp-bpf",
                  seconds(runs[3].elapsed) / seconds(runs[1].elapsed), 1.25, "x the time");
}

struct tracer {
    const char *name, *command;
    int requests;
};

/* The tracer launches the server, since strace --seccomp-bpf cannot attach. */
static double measure_redis(const struct tracer *tracer)
{
    struct child *server = child_start(
        "unshare -n sh -c \"ip link set lo up && exec %s redis-server --bind 127.0.0.1 --save '' "
        "--logfile redis.log\"",
        tracer->command);
    const char *inside = test_format("nsenter -n -t %d", server->pid);
    WAIT_UNTIL(run_shell("grep -q 'Ready to accept' redis.log").status == 0);
    char *rate = run_ok("%s redis-benchmark -t get -n %d --csv | tail -1 | cut -d '\"' -f 4",
                        inside, tracer->requests);
    run_ok("%s redis-cli shutdown nosave; rm redis.log", inside);
    assert_lacks(child_wait(server).err, "syscalls were lost");
    return atof(rate);
}

static int compare_rates(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static void redis_on_loopback(UNUSED void **state)
{
    static const struct tracer tracers[] = {
        {"untraced", "", 30000},
        {"strace -f -T -ttt", STRACE, 2000},
        {"psample --engine ptrace --syscalls", "psample -q --engine ptrace --syscalls", 2000},
        {"perf trace", PERF_TRACE, 30000},
        {"psample --engine perf --syscalls", OURS " --syscalls", 30000},
        {"psample --slower-than 10ms", OURS " --slower-than 10ms", 30000},
        {"strace --seccomp-bpf -e trace=openat", STRACE " --seccomp-bpf -e trace=openat", 30000},
        {"perf trace -e openat", PERF_TRACE " -e openat", 30000},
        {"psample --engine perf --syscalls=openat", OURS " --syscalls=openat", 30000},
    };
    double rates[COUNT_OF(tracers)][REPEATS];
    test_needs_root();
    test_needs_tracepoints();
    for (size_t round = 0; round < REPEATS; round++) {
        for (size_t i = 0; i < COUNT_OF(tracers); i++)
            rates[i][round] = measure_redis(&tracers[i]);
    }
    for (size_t i = 0; i < COUNT_OF(tracers); i++) {
        qsort(rates[i], REPEATS, sizeof **rates, compare_rates);
        bench_figure(test_format("redis, %s", tracers[i].name), rates[i][REPEATS / 2], "GETs/s");
    }
}

int main(void)
{
    const struct CMUnitTest benchmarks[] = {TEST(all_calls), TEST(one_rare_call),
                                            TEST(redis_on_loopback)};
    return RUN_TESTS(benchmarks);
}
