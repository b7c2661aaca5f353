/* Python beside py-spy: a dump of 200 threads, and the cost and accuracy of 1 kHz. */
#include "base/array.h"
#include "tests/support/bench.h"
#include "tests/support/python.h"

#include <math.h>

#define PYTHON "/usr/bin/python3"
enum { THREADS = 200, REPEATS = 5 };

/* BENCH_TINY=1 only shows that it runs. */
static int scaled(int size)
{
    return getenv("BENCH_TINY") ? 1 + size / 20 : size;
}

static char *py_spy(void)
{
    char *prefix = run_ok("$SOURCE/scripts/conda-prefix py-spy");
    return test_format("%.*s/bin/py-spy", (int)strcspn(prefix, "\n"), prefix);
}

static void dump_of_200_threads(UNUSED void **state)
{
    struct child *program = start_hung(
        PYTHON " -c 'import threading\n"
               "def descend(depth): descend(depth - 1) if depth else never.wait()\n"
               "never = threading.Event()\n"
               "for _ in range(%d): threading.Thread(target=descend, args=(20,)).start()\n"
               "print(\"ready\", flush=True); input()'",
        THREADS);
    const char *commands[] = {test_format("psample --dump -p %d", program->pid),
                              test_format("psample --dump --json -p %d", program->pid),
                              test_format("%s dump --native -p %d", py_spy(), program->pid)};
    struct run runs[COUNT_OF(commands)];
    bench_in_turn(scaled(REPEATS), COUNT_OF(commands), commands, runs);
    assert_int_equal(count_occurrences(runs[1].out, "\"descend\""), THREADS * 21);
    assert_int_equal(count_occurrences(runs[2].out, " descend ("), THREADS * 21);
    bench_figure("psample --dump, 200 Python threads", seconds(runs[0].elapsed), "s");
    bench_figure("psample --dump --json", seconds(runs[1].elapsed), "s");
    bench_figure("py-spy dump --native", seconds(runs[2].elapsed), "s");
    bench_at_least("--dump against py-spy", seconds(runs[2].elapsed) / seconds(runs[0].elapsed), 2,
                   "x faster");
}

static double seconds_under_py_spy(const char *job)
{
    struct child *program = child_start(PYTHON " $SOURCE/fixtures/programs/python_job.py %s", job);
    child_expect(program, "ready");
    struct child *peer =
        child_start("%s record -r 1000 -f raw -o peer.txt -p %d", py_spy(), program->pid);
    child_expect(peer, "py-spy> Sampling");
    child_send(program, "\n");
    double taken = strtod(child_expect(program, "seconds "), NULL);
    child_wait(program);
    child_wait(peer);
    return taken;
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

static double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, compare_numbers);
    return values[count / 2];
}

struct job {
    const char *name;
    int rounds; /* for about 4 s */
};

static void at_1_khz(void **state)
{
    const struct job *job = *state;
    const char *arguments = test_format("%s %d", job->name, scaled(job->rounds));
    double alone[REPEATS], slowdowns[REPEATS], gaps[REPEATS], unread = 0;
    int repeats = scaled(REPEATS);
    for (int i = 0; i < repeats; i++) {
        alone[i] = python_profile(PYTHON, arguments, NULL).seconds;
        struct python_profile profile = python_profile(PYTHON, arguments, "psample");
        slowdowns[i] = 100 * (profile.seconds / alone[i] - 1);
        gaps[i] = profile.worst_gap;
        unread = fmax(unread, profile.unread);
    }
    bench_at_most(test_format("%s at 1 kHz", job->name), median(slowdowns, repeats), 5, "% slower");
    bench_at_most("  worst share, from the job's own clock", median(gaps, repeats), 3, "points");
    bench_at_most("  samples with no frames", unread, 1, "%");
    bench_figure("  under py-spy record -r 1000",
                 100 * (seconds_under_py_spy(arguments) / median(alone, repeats) - 1), "% slower");
}

int main(void)
{
    static const struct job calls = {"calls", 2000}, native = {"native", 10000};
    const struct CMUnitTest tests[] = {TEST(dump_of_200_threads),
                                       TEST_CASE("Python calls", at_1_khz, &calls),
                                       TEST_CASE("Python and zlib", at_1_khz, &native)};
    return RUN_TESTS(tests);
}
