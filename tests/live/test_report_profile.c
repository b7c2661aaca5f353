/* From a running program to a report, and on to a recording that needs no binaries. */
#include "base/array.h"
#include "tests/support/hang_report.h"
#include "tests/support/host.h"
#include "tests/support/target.h"

#include <math.h>
#include <sys/stat.h>

#define SHARES "fixtures/programs/inlined_shares.c"

static void record(const char *program, int rounds, const char *output)
{
    struct child *target = child_start("%s", program);
    child_expect(target, "ready");
    run_ok("psample -q --no-store -F 2000 -s %d -p %d -o %s", rounds, target->pid, output);
    child_kill(target);
}

static bool shares_are_right(const char *folded)
{
    static const struct {
        const char *path;
        double share;
    } expected[] = {{"main;cycle;half ", 0.5},
                    {"main;cycle;second_half;three_tenths ", 0.3},
                    {"main;cycle;second_half;fifth ", 0.2}};
    /* An emulated kernel takes a good part of so short a recording to start its perf events. */
    double all = (double)folded_count(folded, test_is_emulated() ? "_start;" : "");
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        if (fabs((double)folded_count(folded, expected[i].path) / all - expected[i].share) > 0.03)
            return false;
    }
    return (double)folded_count(folded, ";main") >= 0.995 * all;
}

static char *frame_pattern(const char *function, const char *marker, bool inlined)
{
    return test_format(" +#[0-9]+ +0x[0-9a-f]+ %s at inlined_shares.c:%d %s\n", function,
                       source_line_of(SHARES, marker), inlined ? "\\(inlined\\)" : "\\[.*\\]");
}

static void finds_the_shares_and_lines_of_inlined_functions(void **state)
{
    const char *program = fixture_build("inlined_shares.c", *state);
    /* On a busy machine a thread waits for a CPU through many rounds, which makes a recording worth
     * less. More recordings shrink that noise, and would not shrink a bias. */
    for (int recordings = 1;; recordings++) {
        record(program, 1200, test_format("%d.smp", recordings));
        const char *folded = run_ok("psample-report --format folded *.smp");
        if (shares_are_right(folded))
            break;
        if (recordings == 40)
            test_fail("the shares are not 50 : 30 : 20 under main:\n%s", folded);
    }
    const char *events = run_ok("psample-report --format events *.smp");
    const char *in_main = frame_pattern("main", "calls cycle", false);
    assert_matches(events, test_format("%s%s%s", frame_pattern("half", "in half", true),
                                       frame_pattern("cycle", "calls half", false), in_main));
    assert_matches(events,
                   test_format("%s%s%s%s", frame_pattern("fifth", "in fifth", true),
                               frame_pattern("second_half", "calls fifth", true),
                               frame_pattern("cycle", "calls second_half", false), in_main));
    assert_matches(events, "^  " HOST_FIRST_REGISTER "=0x[0-9a-f]+ ");
}

static void merges_by_build_id_across_paths_and_load_addresses(UNUSED void **state)
{
    run_ok("cp %s first && cp first second", fixture_build("inlined_shares.c", "gcc -O2 -g"));
    /* One emulated round can stand for fifty. */
    int rounds = test_is_emulated() ? 400 : 50;
    record("./first", rounds, "first.smp");
    record("./second", rounds, "second.smp");
    run_ok("rm second");
    const char *merged = run_ok("psample-report --format folded first.smp second.smp");
    const char *first = run_ok("psample-report --format folded first.smp");
    const char *second = run_ok("psample-report --format folded second.smp");
    assert_int_equal(folded_count(merged, ""), folded_count(first, "") + folded_count(second, ""));
    assert_contains(second, "second+0x");
    assert_lacks(merged, "second+0x");
    assert_int_equal(count_occurrences(merged, "main;cycle;half "), 1);
    /* The order does not matter, though only one of the two paths leads to the file. */
    assert_string_equal(run_ok("psample-report --format folded second.smp first.smp"), merged);
}

static void lists_modules_and_refuses_another_build(UNUSED void **state)
{
    run_ok("cp %s program",
           fixture_build("inlined_shares.c", "gcc -O2 -g -Wl,--build-id=0x0123456789abcdef"));
    record("./program", 50, "run.smp");
    assert_matches(
        run_ok("psample-report --modules run.smp"),
        "^ *[0-9.]+% +[0-9.]+%  /.*/program  0123456789abcdef\n +symbols: +DWARF in /.*/program$");
    assert_lacks(run_ok("psample-report --modules --module program run.smp"), "libc");

    run_ok("cp %s program", fixture_build("inlined_shares.c", "gcc -O0 -g"));
    struct run folded = run_shell("psample-report --format folded run.smp");
    assert_int_equal(folded.status, 0);
    assert_lacks(folded.out, "cycle");
    assert_matches(folded.err, "warning: .*/program");
    assert_matches(run_ok("psample-report --modules run.smp"), "problem: .*/program");
}

static const char *const symbolized_views[] = {
    "summary",     "summary --json", "folded",     "tree",      "events",     "hang",
    "hang --json", "chrome",         "flamegraph", "callgrind", "speedscope",
};

static void a_symbolized_recording_reads_the_same_with_no_binaries(UNUSED void **state)
{
    run_ok("mkdir here there && cp %s program", fixture_build("bank.c", "gcc -O2 -g -pthread"));
    struct child *target = start_hung("./program");
    assert_matches(run_ok("psample --dump --no-store -p %d -o here/run.smp", target->pid),
                   "\\`Deadlock: ");
    child_kill(target);
    run_ok("psample-report --symbolize -o there/run.smp here/run.smp");
    const char *before[COUNT_OF(symbolized_views)];
    for (size_t i = 0; i < COUNT_OF(symbolized_views); i++)
        before[i] = run_ok("cd here && psample-report --format %s run.smp", symbolized_views[i]);
    run_ok("rm program");
    for (size_t i = 0; i < COUNT_OF(symbolized_views); i++)
        assert_string_equal(
            run_ok("cd there && psample-report --format %s run.smp", symbolized_views[i]),
            before[i]);

    assert_contains(run_ok("psample-report --format hang there/run.smp"), "ledger_lock");
    assert_lacks(run_ok("psample-report --format hang here/run.smp"), "ledger_lock");
    assert_contains(run_ok("psample-report there/run.smp"), "--format hang");
    assert_contains(run_ok("psample-report --modules there/run.smp"),
                    "the recording, which took them from DWARF");
    struct stat status;
    require(stat("there/run.smp", &status) == 0);
    assert_int_equal(status.st_mode & 0777, 0600);

    run_ok("psample-report --symbolize -o again.smp.gz there/run.smp && gzip -dc again.smp.gz | "
           "cmp - there/run.smp");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("shares, gcc -O0", finds_the_shares_and_lines_of_inlined_functions, "gcc -O0 -g"),
        TEST_CASE("shares, gcc -O2", finds_the_shares_and_lines_of_inlined_functions, "gcc -O2 -g"),
        TEST_CASE("shares, clang -O0", finds_the_shares_and_lines_of_inlined_functions,
                  "clang -O0 -g"),
        TEST_CASE("shares, clang -O2", finds_the_shares_and_lines_of_inlined_functions,
                  "clang -O2 -g"),
        TEST(merges_by_build_id_across_paths_and_load_addresses),
        TEST(lists_modules_and_refuses_another_build),
        TEST(a_symbolized_recording_reads_the_same_with_no_binaries),
    };
    return RUN_TESTS(tests);
}
