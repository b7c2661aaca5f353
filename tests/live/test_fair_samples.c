/* Samples fall where the time goes. The margins are wide; bench_accuracy has the narrow ones. */
#include "tests/support/host.h"
#include "tests/support/perf.h"
#include "tests/support/shares.h"
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#include <sched.h>
#include <stdlib.h>

static uint64_t samples_on_cpu(void)
{
    const char *key = "\"on_cpu\":", *found = strstr(run_ok("psample-report --json run.smp"), key);
    require(found);
    return strtoull(found + strlen(key), NULL, 10);
}

/* However busy the machine is. */
static void record_cpu_samples(const char *command, uint64_t count)
{
    int64_t start = clock_monotonic();
    do {
        require(clock_monotonic() - start < TEST_TIMEOUT_SECONDS * NS_PER_SECOND);
        run_ok("%s -q -F 997 -d 0.4 -o - >>run.smp", command);
    } while (samples_on_cpu() < count);
}

static void assert_between(double value, double least, double most)
{
    if (value < least || value > most)
        test_fail("%.1f is not between %.1f and %.1f in:\n%s", value, least, most,
                  run_ok("psample-report run.smp"));
}

/* An interrupt from another CPU gave the syscall nearly all of it. */
static void assert_true_shares(void)
{
    double early = cpu_share_of("run.smp", "early"), late = cpu_share_of("run.smp", "late");
    /* An emulated kernel takes a good part of so short a recording to start its perf events. */
    assert_between(early + late, test_is_emulated() ? 45 : 65, 100);
    assert_between(100 * early / (early + late), 10, 40);
}

/* The rest of its arguments follow the microseconds between its syscalls. */
static pid_t start_alternating(const char *arguments)
{
    char *rest;
    unsigned gap = (unsigned)strtoul(arguments, &rest, 10);
    return target_start("alternating.c", test_format("%u%s", test_microseconds(gap), rest))->pid;
}

static void by_default(void **state)
{
    test_needs_perf();
    record_cpu_samples(test_format("psample -p %d", start_alternating(*state)), 500);
    assert_true_shares();
}

static void by_ptrace_alone(void **state)
{
    pid_t pid = start_alternating(*state);
    record_cpu_samples(test_format("%s psample -p %d", without_perf(), pid), 500);
    assert_true_shares();
    require_whole_stacks("run.smp", 0.99);
}

static void a_deep_stack_stays_whole(void **state UNUSED)
{
    test_needs_root();
    test_needs_perf();
    pid_t pid = start_alternating("10 300");
    /* An emulated tick that copies so much would outlast a short period. */
    if (test_is_emulated()) {
        run_ok("psample -F 20 -s 60 -o run.smp -p %d", pid);
    } else {
        record_cpu_samples(test_format("psample -p %d", pid), 500);
        assert_true_shares();
    }
    require_whole_stacks("run.smp", 0.9);
}

static void need_two_cpus(int cpus[2])
{
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    if (CPU_COUNT(&allowed) < 2)
        test_skip("there is only one CPU");
    for (int cpu = 0, found = 0; found < 2; cpu++) {
        if (CPU_ISSET((size_t)cpu, &allowed))
            cpus[found++] = cpu;
    }
}

static void beside_syscalls(void **state)
{
    need_two_cpus((int[2]){0});
    if (test_is_emulated() && !HOST_IS_AARCH64)
        test_skip("this guest's processors take turns");
    pid_t pid = start_alternating("200");
    /* With no perf events, a thread that waits for a CPU gives a bias, of which the report warns.
     * That is so in a busy moment, and always behind an emulated tracer. */
    for (int tries = 0; tries < 5; tries++) {
        write_text("run.smp", "");
        record_cpu_samples(test_format("%s psample --syscalls=openat --syscall-stacks -p %d",
                                       *state ? without_perf() : "", pid),
                           400);
        if (!*state ||
            !strstr(run_ok("psample-report run.smp"), "The shares of functions are biased"))
            break;
        if (test_is_emulated())
            return;
    }
    assert_true_shares();
}

static void bias_that_cannot_be_helped_is_told(void **state UNUSED)
{
    int cpus[2];
    need_two_cpus(cpus);
    pid_t pid = target_start("alternating.c", "1")->pid;
    run_ok("taskset -p -c %d %d", cpus[0], pid);
    record_cpu_samples(test_format("taskset -c %d %s psample -p %d", cpus[1], without_perf(), pid),
                       200);
    assert_contains(run_ok("psample-report run.smp"), "biased toward syscalls");
    assert_contains(run_shell("psample-report --format folded run.smp").err, "biased");
}

static void bias_by_tracing_on_a_crowded_cpu_is_told(void **state UNUSED)
{
    int cpu = sched_getcpu();
    pid_t pid = target_start("alternating.c", "200")->pid;
    run_ok("taskset -p -c %d %d", cpu, pid);
    run_ok("taskset -p -c %d %d", cpu, target_start("alternating.c", "200")->pid);
    record_cpu_samples(test_format("%s psample --syscalls=openat -p %d", without_perf(), pid), 20);
    assert_contains(run_ok("psample-report run.smp"), "The shares of functions are biased");
    assert_contains(run_shell("psample-report --format folded run.smp").err, "are biased");
}

/* Forty threads on one CPU have it for a fortieth of the time, at most. */
static void waiting_for_a_cpu_is_not_cpu_time(void **state)
{
    struct child *target = target_start("awkward.c", "crowd 38 40");
    run_ok("taskset -a -p -c %d %d", sched_getcpu(), target->pid);
    run_ok("%s psample -p %d -F 200 -s 200 -o run.smp", *state ? without_perf() : "", target->pid);
    assert_int_equal(folded_count(folded_stacks("run.smp"), ""), 80 * 200);
    assert_in_range(folded_count(folded_stacks("--state running run.smp"), ""), 39 * 200, 41 * 200);
    assert_in_range(samples_on_cpu(), 0, 2 * 200);
    assert_contains(run_ok("psample-report run.smp"), "waiting for a CPU: the machine is");
}

static void a_woken_sleeper_uses_no_cpu(void **state)
{
    struct child *hogs = target_start("awkward.c", "crowd 0 8");
    struct child *sleeper = target_start("sandboxed.c", "sleep 1000 unfiltered");
    int cpu = sched_getcpu();
    run_ok("taskset -a -p -c %d %d; taskset -p -c %d %d; chrt --idle -p 0 %d", cpu, hogs->pid, cpu,
           sleeper->pid, sleeper->pid);
    run_ok("%s psample -p %d -F 200 -s 200 -o run.smp", *state ? without_perf() : "", sleeper->pid);
    child_kill(hogs);
    assert_in_range(samples_on_cpu(), 0, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("default_10_us", by_default, "10"),
        TEST_CASE("ptrace_alone_10_us", by_ptrace_alone, "10"),
        TEST_CASE("ptrace_alone_100_us", by_ptrace_alone, "100"),
        TEST(a_deep_stack_stays_whole),
        TEST_CASE("beside_syscalls", beside_syscalls, NULL),
        TEST_CASE("beside_syscalls_by_ptrace_alone", beside_syscalls, "alone"),
        TEST(bias_that_cannot_be_helped_is_told),
        TEST(bias_by_tracing_on_a_crowded_cpu_is_told),
        TEST_CASE("crowd", waiting_for_a_cpu_is_not_cpu_time, NULL),
        TEST_CASE("crowd_by_ptrace_alone", waiting_for_a_cpu_is_not_cpu_time, "alone"),
        TEST_CASE("starved", a_woken_sleeper_uses_no_cpu, NULL),
        TEST_CASE("starved_by_ptrace_alone", a_woken_sleeper_uses_no_cpu, "alone"),
    };
    return RUN_TESTS(tests);
}
