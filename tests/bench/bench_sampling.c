/* What sampling costs the target and the machine. */
#include "tests/support/bench.h"
#include "tests/support/servers.h"
#include "tests/support/target.h"

#include "base/array.h"

#include <libunwind-ptrace.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SAMPLES = 1000, REPEATS = 3 };

static double size_of(const char *path)
{
    struct stat status;
    require(stat(path, &status) == 0);
    return (double)status.st_size;
}

static void stop_repeatedly(pid_t pid, void (*inspect)(pid_t pid, void *context), void *context)
{
    for (int i = 0; i < SAMPLES; i++) {
        usleep(1000);
        require(ptrace(PTRACE_SEIZE, pid, NULL, NULL) == 0);
        require(ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) == 0);
        require(waitpid(pid, NULL, __WALL) == pid);
        inspect(pid, context);
        require(ptrace(PTRACE_DETACH, pid, NULL, NULL) == 0);
    }
}

static void copy_stack(pid_t pid, void *context UNUSED)
{
    static char stack[8192];
    struct user_regs_struct registers;
    require(ptrace(PTRACE_GETREGS, pid, NULL, &registers) == 0);
    struct iovec ours = {stack, sizeof stack}, theirs = {(void *)registers.rsp, sizeof stack};
    require(process_vm_readv(pid, &ours, 1, &theirs, 1, 0) > 0);
}

static void sample_bare(pid_t pid)
{
    stop_repeatedly(pid, copy_stack, NULL);
}

struct libunwind {
    unw_addr_space_t space;
    void *target;
};

static void walk_stack(pid_t pid UNUSED, void *context)
{
    const struct libunwind *libunwind = context;
    unw_cursor_t cursor;
    require(unw_init_remote(&cursor, libunwind->space, libunwind->target) == 0);
    while (unw_step(&cursor) > 0) {
    }
}

static void sample_with_libunwind(pid_t pid)
{
    struct libunwind libunwind = {unw_create_addr_space(&_UPT_accessors, 0), _UPT_create(pid)};
    unw_set_caching_policy(libunwind.space, UNW_CACHE_GLOBAL);
    stop_repeatedly(pid, walk_stack, &libunwind);
    _UPT_destroy(libunwind.target);
    unw_destroy_addr_space(libunwind.space);
}

static void sample_with_psample(pid_t pid)
{
    run_ok("psample -p %d -F 1000 -s %d -o run.smp", pid, SAMPLES);
}

static void sample_by_ptrace_alone(pid_t pid)
{
    run_ok("psample --engine ptrace -p %d -F 1000 -s %d -o run.smp", pid, SAMPLES);
}

static void sample_with_perf(pid_t pid)
{
    run_ok(
        "perf record -N -B -e cpu-clock -F 1000 --call-graph dwarf -p %d -o perf.data -- sleep 1",
        pid);
}

static int ascending(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

/* In microseconds. */
static double measure_pause(void (*sample)(pid_t pid))
{
    double pauses[REPEATS];
    for (size_t i = 0; i < REPEATS; i++) {
        struct child *target = target_start("pause_meter.c", "");
        kill(target->pid, SIGUSR1);
        WAIT_UNTIL(run_shell("grep -q '^ShdPnd:.0*$' /proc/%d/status", target->pid).status == 0);
        sample(target->pid);
        kill(target->pid, SIGUSR2);
        child_send(target, test_format("%d\n", SAMPLES));
        pauses[i] = strtod(child_expect(target, "gap "), NULL) / 1000;
    }
    qsort(pauses, REPEATS, sizeof *pauses, ascending);
    return pauses[REPEATS / 2];
}

static void pause_and_size_of_a_sample(void **state UNUSED)
{
    double bare = measure_pause(sample_bare), alone = measure_pause(sample_by_ptrace_alone),
           ours = measure_pause(sample_with_psample);
    bench_figure("pause: bare seize, registers, 8 KiB, detach", bare, "us");
    bench_figure("pause: psample", ours, "us");
    bench_figure("pause: psample by ptrace alone", alone, "us");
    bench_figure("pause: libunwind-ptrace", measure_pause(sample_with_libunwind), "us");
    bench_figure("pause: perf record --call-graph dwarf", measure_pause(sample_with_perf), "us");
    bench_at_most("pause: psample / bare", ours / bare, 1.25, "x");
    bench_at_most("pause: psample by ptrace alone / bare", alone / bare, 1.25, "x");

    double our_bytes =
        size_of("run.smp") / (double)count_occurrences(read_text("run.smp"), "\nE: ");
    double perf_bytes =
        size_of("perf.data") / strtod(run_ok("perf script -i perf.data -F tid -G | wc -l"), NULL);
    bench_figure("bytes a running sample: psample", our_bytes, "");
    bench_figure("bytes a running sample: perf", perf_bytes, "");
    bench_at_most("bytes a running sample: psample / perf", our_bytes / perf_bytes, 0.125, "x");
}

struct cost {
    double core_percent, megabytes_written, megabytes_resident, wakeups;
};

static struct cost cost_of_crowd(int sleepers, int spinners, int duration)
{
    struct child *target =
        target_start("awkward.c", test_format("crowd %d %d", sleepers, spinners));
    WAIT_UNTIL(spinners || all_threads_untraced_in(target->pid, "S"));
    uint64_t runs = times_run(target->pid);
    struct run run = bench_median(1, "psample -p %d -d %d -o run.smp", target->pid, duration);
    assert_lacks(run.err, "cannot keep");
    struct cost cost = {100 * seconds(run.cpu) / seconds(run.elapsed), size_of("run.smp") / 1e6,
                        (double)run.peak_memory / 1e6, (double)(times_run(target->pid) - runs)};
    child_kill(target);
    return cost;
}

static void sleeping_threads(void **state UNUSED)
{
    struct cost small = cost_of_crowd(1000, 0, 20);
    bench_at_most("1,000 sleeping threads, 20 s: woken", small.wakeups, 0, "");
    bench_at_most("1,000 sleeping threads, 20 s: CPU", small.core_percent, 1, "% of a core");
    bench_at_most("1,000 sleeping threads, 20 s: file", small.megabytes_written, 2, "MB");
    bench_figure("1,000 sleeping threads, 20 s: memory", small.megabytes_resident, "MB");

    struct cost large = cost_of_crowd(10000, 0, 20);
    bench_at_most("10,000 / 1,000 threads: CPU", large.core_percent / small.core_percent, 10, "x");
    bench_at_most("10,000 / 1,000 threads: memory",
                  large.megabytes_resident / small.megabytes_resident, 10, "x");
}

static void sleeping_threads_beside_a_busy_one(void **state UNUSED)
{
    bench_at_most("1,000 sleeping threads and a busy one, 20 s: CPU",
                  cost_of_crowd(1000, 1, 20).core_percent, 15, "% of a core");
}

static void busy_postgres(void **state UNUSED)
{
    pid_t server = postgres_start_loaded("-S -c 24");
    WAIT_UNTIL(strtol(run_ok("pgrep -c -P %d -f '^postgres: test '", server), NULL, 10) >= 24);
    struct run ours = bench_median(1, "psample -f -p %d -d 20 -o run.smp", server);
    struct run perf = bench_median(1,
                                   "perf record -N -B -e cpu-clock -F 99 --call-graph dwarf -o "
                                   "perf.data -p $(pgrep -d, -P %d) -- sleep 20",
                                   server);
    double samples = (double)count_occurrences(read_text("run.smp"), "\nE: ");
    bench_at_most("postgres, 24 busy processes, 20 s: CPU",
                  100 * seconds(ours.cpu) / seconds(ours.elapsed), 5, "% of a core");
    bench_figure("  stacks a second", samples / seconds(ours.elapsed), "");
    bench_figure("  CPU for a stack", 1e6 * seconds(ours.cpu) / samples, "us");
    bench_figure("perf record, which unwinds nothing and sees only who is on a CPU",
                 100 * seconds(perf.cpu) / seconds(perf.elapsed), "% of a core");
}

int main(void)
{
    const struct CMUnitTest benchmarks[] = {
        TEST(pause_and_size_of_a_sample),
        TEST(sleeping_threads),
        TEST(sleeping_threads_beside_a_busy_one),
        TEST(busy_postgres),
    };
    return RUN_TESTS(benchmarks);
}
