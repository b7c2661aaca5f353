/* Profiles that the other tools really wrote, against their own reports. */
#include "tests/support/target.h"

#include <stdlib.h>

static void perf_script_counts_as_perf_does(UNUSED void **state)
{
    static const char *const ways[][2] = {
        {"", ""}, {"-g", "--header"}, {"--call-graph dwarf", "-F +pid"}};
    const char *program = fixture_build("contended.c", "gcc -O2 -g -pthread");
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        if (run_shell("perf record -N -q -e cpu-clock -F 500 %s -o perf.data %s computes 200",
                      ways[i][0], program)
                .status)
            test_skip("perf may not record");
        const char *folded =
            run_ok("perf script -i perf.data %s | psample-report --format folded -", ways[i][1]);
        assert_int_equal(folded_count(folded, ""),
                         strtol(run_ok("perf script -i perf.data -G -F tid | wc -l"), NULL, 10));
        assert_true(folded_count(folded, "rebuild_index") > 0);
    }
    assert_contains(run_shell("psample-report perf.data").err, "perf script -i perf.data");
}

static void a_profile_of_go_s_adds_up_as_in_pprof(UNUSED void **state)
{
    run_ok("echo 'package a; func F() int { return 1 }' >a.go && HOME=\"$PWD\" go tool compile "
           "-p a -memprofilerate 1 -memprofile heap.pprof -cpuprofile cpu.pprof a.go");
    run_ok("HOME=\"$PWD\" go tool pprof -proto -symbolize=none -output heap.pb.gz heap.pprof");
    const char *total =
        run_ok("HOME=\"$PWD\" go tool pprof -top -unit=B -symbolize=none heap.pb.gz | "
               "sed -n 's/.* of \\([0-9]*\\)B total/\\1/p' | tr -d '\\n'");
    require(*total);
    assert_contains(run_ok("psample-report --json heap.pb.gz"),
                    test_format("\"amount\": %s,", total));
    assert_contains(run_ok("psample-report --json cpu.pprof"), "\"recordings\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(perf_script_counts_as_perf_does),
                                       TEST(a_profile_of_go_s_adds_up_as_in_pprof)};
    return RUN_TESTS(tests);
}
