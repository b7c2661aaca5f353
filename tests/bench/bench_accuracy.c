/* How far the wall-clock profile's CPU shares are from those of -e cpu-clock. */
#include "tests/support/bench.h"
#include "tests/support/perf.h"
#include "tests/support/servers.h"
#include "tests/support/shares.h"
#include "tests/support/target.h"

#include "base/array.h"

#define GOAL 3.0
#define RECORD "psample -q -f -F 997 -d 1 -o - "
enum { TURNS = 6 };

static void report_gap(const char *what, const char *reference, const char *recording,
                       const char *threads)
{
    struct share_gap gap = share_gap_between(reference, recording, threads);
    bench_at_most(
        test_format("%s: %.18s %.1f%% for %.1f%%", what, gap.function, gap.share, gap.reference),
        gap.points, GOAL, "points");
}

/* They take turns, so that a change in the workload meets them all. A server keeps leaving its CPU,
 * which stops and starts a thread's own clock, so it also gets the clock of each CPU. */
static void compare_engines(const char *what, pid_t pid, const char *server)
{
    test_needs_machine_wide_perf();
    run_ok("rm -f *.smp");
    for (int turn = 0; turn < (server ? 2 : 1) * TURNS; turn++) {
        run_ok(RECORD "-p %d -e cpu-clock >>clock.smp", pid);
        run_ok(RECORD "-p %d >>default.smp", pid);
        run_ok("%s " RECORD "-p %d >>ptrace.smp", without_perf(), pid);
        if (server)
            run_ok(RECORD "-a >>machine.smp");
    }
    report_gap(test_format("%s, default", what), "clock.smp", "default.smp", "*");
    report_gap(test_format("%s, ptrace alone", what), "clock.smp", "ptrace.smp", "*");
    if (!server)
        return;
    report_gap("  ptrace alone against -a", "machine.smp", "ptrace.smp", server);
    report_gap("  -e cpu-clock against -a", "machine.smp", "clock.smp", server);
}

static void syscall_every(void **state)
{
    struct child *target = target_start("alternating.c", *state);
    compare_engines(test_format("a call each %s us", (char *)*state), target->pid, NULL);
}

static void on_each_cpu(void **state UNUSED)
{
    struct child *target = target_start("alternating.c", "10");
    for (int cpu = 0; cpu < 2 && run_shell("taskset -p -c %d %d", cpu, target->pid).status == 0;
         cpu++)
        compare_engines(test_format("10 us, on CPU %d", cpu), target->pid, NULL);
}

static void deep_stack(void **state UNUSED)
{
    compare_engines("10 us, 200 KiB deep", target_start("alternating.c", "10 200")->pid, NULL);
}

/* Tracing changes where the time goes, so the clock runs at the same time. */
static void beside_tracing(void **state)
{
    test_needs_kernel_profiling();
    struct child *target = target_start("alternating.c", "100");
    const char *const prefixes[] = {"", without_perf()}, *const ways[] = {"default",
                                                                          "ptrace alone"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct child *traced =
            child_start("%s psample -q -F 997 -p %d %s -o traced.smp --ready-fd 9 9>&1",
                        prefixes[i], target->pid, (char *)*state);
        child_expect(traced, "");
        run_ok("psample -q -F 997 -d %d -e cpu-clock -p %d -o clock.smp; kill %d", TURNS,
               target->pid, traced->pid);
        assert_int_equal(child_wait(traced).status, 0);
        report_gap(test_format("100 us, %.10s, %s", (char *)*state, ways[i]), "clock.smp",
                   "traced.smp", "*");
    }
}

static void redis(void **state UNUSED)
{
    compare_engines("redis", redis_start_loaded("-t get,set -n 100000"), "redis-server");
}

static void sqlite(void **state UNUSED)
{
    run_ok("sqlite3 table.db 'create table t(a, b); with recursive n(i) as (select 1 union all "
           "select i + 1 from n limit 500000) insert into t select i, hex(randomblob(50)) from n'; "
           "yes 'select sum(a) from t;' | head -100000 >scans.sql");
    compare_engines("sqlite3", child_start("sqlite3 table.db <scans.sql >/dev/null")->pid, NULL);
}

static void postgres(void **state UNUSED)
{
    compare_engines("postgres", postgres_start_loaded("-S"), "postgres");
}

int main(int argc UNUSED, char **argv)
{
    tests_enter_pid_namespace(argv[0]);
    const struct CMUnitTest benchmarks[] = {
        TEST_CASE("every_1_us", syscall_every, "1"),
        TEST_CASE("every_10_us", syscall_every, "10"),
        TEST_CASE("every_100_us", syscall_every, "100"),
        TEST(on_each_cpu),
        TEST(deep_stack),
        TEST_CASE("beside_syscalls", beside_tracing, "--syscalls=openat"),
        TEST_CASE("beside_func", beside_tracing, "--func call_kernel"),
        TEST(redis),
        TEST(sqlite),
        TEST(postgres),
    };
    return RUN_TESTS(benchmarks);
}
