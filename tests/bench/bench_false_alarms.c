/* Thousands of dumps of the corpus's healthy programs, on an overloaded machine. None may raise an
 * alarm. BENCH_DUMPS sets their number, and CORPUS_FILTER chooses among the programs. */
#include "tests/support/bench.h"
#include "tests/support/corpus/program.h"
#include "tests/support/proc_view.h"

#include "format/verdict.h"

#include <unistd.h>

enum { DEFAULT_DUMPS = 5000, PROGRAMS_AT_ONCE = 6, MOST_DUMPS_OF_ONE_RUN = 25 };

struct results {
    long dumps, alarms;
};

/* Each program is dumped once in each round, and all at the same time. */
static void dump_some(const struct corpus_row *rows, size_t count, long rounds, long wanted,
                      struct results *results)
{
    struct corpus_program programs[PROGRAMS_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        programs[i] = corpus_start(&rows[i]);
    for (long round = 0; round < rounds && results->dumps < wanted; round++) {
        struct child *dumps[PROGRAMS_AT_ONCE] = {0};
        for (size_t i = 0; i < count && results->dumps < wanted; i++) {
            if (programs[i].skipped)
                continue;
            dumps[i] = child_start("psample --dump --check %s -p %d",
                                   rows[i].flags ? rows[i].flags : "", programs[i].pid);
            results->dumps++;
        }
        for (size_t i = 0; i < count; i++) {
            if (!dumps[i])
                continue;
            struct run run = child_wait(dumps[i]);
            if (run.status != 0 && run.status != EXIT_HANG_FOUND)
                test_fail("%s: status %d: %s", rows[i].name, run.status, run.err);
            if (run.status == EXIT_HANG_FOUND)
                printf("FALSE ALARM: %s\n%.2000s\n", rows[i].name, run.out);
            results->alarms += run.status == EXIT_HANG_FOUND;
        }
    }
    for (size_t i = 0; i < count; i++)
        corpus_end(&programs[i]);
}

static void healthy_programs_raise_no_alarm(UNUSED void **state)
{
    const char *size = getenv("BENCH_DUMPS");
    long wanted = size ? strtol(size, NULL, 10) : DEFAULT_DUMPS;
    struct corpus_rows rows = corpus_read(corpus_row_is_healthy);
    require(wanted > 0 && rows.count > 0);
    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
        child_start("sha256sum /dev/zero");

    struct results results = {0};
    for (long before = -1; results.dumps < wanted && results.dumps > before;) {
        before = results.dumps;
        long rounds = (wanted - results.dumps + (long)rows.count - 1) / (long)rows.count;
        rounds = rounds < MOST_DUMPS_OF_ONE_RUN ? rounds : MOST_DUMPS_OF_ONE_RUN;
        for (size_t first = 0; first < rows.count && results.dumps < wanted;
             first += PROGRAMS_AT_ONCE) {
            size_t left = rows.count - first;
            dump_some(rows.items + first, left < PROGRAMS_AT_ONCE ? left : PROGRAMS_AT_ONCE, rounds,
                      wanted, &results);
        }
    }
    bench_figure("healthy programs", (double)rows.count, "");
    bench_figure("dumps under load", (double)results.dumps, "");
    bench_at_most("false alarms", (double)results.alarms, 0, "");
    assert_int_equal(results.alarms, 0);
}

int main(UNUSED int argc, char **argv)
{
    tests_enter_whole_view(argv[0]);
    const struct CMUnitTest tests[] = {TEST(healthy_programs_raise_no_alarm)};
    return RUN_TESTS(tests);
}
