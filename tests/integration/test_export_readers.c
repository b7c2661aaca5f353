/* Each export, opened by the program that it is for. */
#include "tests/support/scripted.h"

#define REPORT "psample-report --no-debuginfod "
#define PPROF "HOME=\"$PWD\" go tool pprof "
#define CHECK_SPEEDSCOPE                        \
    "node \"$SOURCE/scripts/check-schema.js\" " \
    "\"$SOURCE/build/speedscope/file-format-schema.json\" "

static void pprof_has_values_lines_and_labels(UNUSED void **state)
{
    scripted_self_recording("");
    run_ok(REPORT "-o out.pb.gz self.smp");
    char *wall = run_ok(PPROF "-top -unit=ms out.pb.gz");
    assert_contains(wall,
                    "File: self_recording\nBuild ID: " SELF_RECORDING_BUILD_ID "\nType: wall\n");
    assert_contains(wall, "of 1000ms total");
    assert_matches(wall, "^ +400ms .* 400ms .* mix \\(inline\\)$");
    assert_matches(wall, "^ +200ms .* 600ms .* crunch$");
    assert_contains(run_ok(PPROF "-top -unit=ms -sample_index=cpu out.pb.gz"), "of 930ms total");
    assert_matches(run_ok(PPROF "-top -lines -sample_index=samples out.pb.gz"),
                   test_format("^ +40 .* mix .*self_recording.c:%d",
                               source_line_of(SELF_RECORDING_SOURCE, "/* in mix */")));
    assert_contains(
        run_ok(
            PPROF
            "-top -sample_index=samples -tagfocus=state=blocked -tagfocus=thread=reader out.pb.gz"),
        "accounting for 7,");
    char *tags = run_ok(PPROF "-tags -sample_index=samples out.pb.gz");
    assert_matches(tags, "93.* running$");
    assert_matches(tags, "7.* read$");
}

static void pprof_counts_events(UNUSED void **state)
{
    scripted_self_recording("");
    run_ok("sed 's/event=wall interval=0.01/event=page-faults period=50/' self.smp | " REPORT
           "-o out.pprof -");
    char *top = run_ok(PPROF "-top out.pprof");
    assert_contains(top, "Type: page-faults");
    assert_contains(top, "of 5000 total");
}

static void callgrind_counts_recursion_once(UNUSED void **state)
{
    scripted_self_recording("");
    run_ok(REPORT "-o out.callgrind self.smp");
    struct run self = run_shell("callgrind_annotate --show=Samples --threshold=100 out.callgrind");
    assert_string_equal(self.err, "");
    assert_matches(self.out, "^ *100 .*PROGRAM TOTALS");
    assert_matches(self.out, "^ *40 .*self_recording.c:mix");
    assert_matches(self.out, "^ *20 .*SAMPLE\\(20, 11\\)");
    assert_matches(self.out, "^ *40 .*=> .*self_recording.c:mix");
    char *inclusive = run_ok("callgrind_annotate --show=Samples --inclusive=yes --auto=no "
                             "--threshold=100 out.callgrind");
    assert_matches(inclusive, "^ *10 .*self_recording.c:descend");
    assert_matches(inclusive, "^ *60 .*self_recording.c:crunch");
    assert_matches(inclusive, "^ *90 .*self_recording.c:main");
}

static void speedscope_fits_its_schema(UNUSED void **state)
{
    scripted_self_recording("");
    run_ok(REPORT "-o out.speedscope.json self.smp && " CHECK_SPEEDSCOPE "out.speedscope.json");
    assert_int_equal(
        run_shell("sed s/weights/wrong/ out.speedscope.json >bad.json; " CHECK_SPEEDSCOPE
                  "bad.json")
            .status,
        1);
    assert_string_equal(
        run_ok("node -p 'const {profiles: [first], shared} = require(\"./out.speedscope.json\");"
               " first.name + first.samples[0].slice(-3).map((i) => \" \" + shared.frames[i].name) "
               "+ \" \" + first.weights[0]'"),
        "shop 11: busy 11 main, crunch, mix 40\n");
}

static void readers_take_hostile_names(UNUSED void **state)
{
    size_t count = scripted_hostile();
    run_ok(REPORT "-o out.speedscope.json hostile.smp && " CHECK_SPEEDSCOPE "out.speedscope.json");
    char *top =
        run_ok(REPORT "-o out.pb.gz hostile.smp && " PPROF "-top -sample_index=samples out.pb.gz");
    assert_contains(top, test_format("of %zu total", count));
    assert_contains(top, hostile_names[0]);
    struct run run =
        run_shell(REPORT "-q -o out.callgrind hostile.smp 2>/dev/null && callgrind_annotate "
                         "--show=Samples --auto=no --threshold=100 out.callgrind");
    assert_string_equal(run.err, "");
    assert_int_equal(count_occurrences(run.out, "\n1 ("), count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pprof_has_values_lines_and_labels), TEST(pprof_counts_events),
        TEST(callgrind_counts_recursion_once),   TEST(speedscope_fits_its_schema),
        TEST(readers_take_hostile_names),
    };
    return RUN_TESTS(tests);
}
