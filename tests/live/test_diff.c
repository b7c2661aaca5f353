/* --diff, on real recordings and on made-up ones whose answer is known. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/random.h"
#include "tests/support/hang_report.h"

static void record_phases(const char *output, const char *milliseconds)
{
    run_ok("psample -q --no-store -F 500 -o %s -- %s %s", output,
           fixture_build("phases.c", "gcc -O2 -g -pthread"), milliseconds);
}

static json_object *diff_json(void)
{
    return report_value(report_parse(run_ok("psample-report --json --diff a.smp b.smp")), "diff");
}

static json_object *change_of(json_object *diff, const char *function)
{
    json_object *functions = report_value(diff, "functions");
    for (size_t i = 0; i < json_object_array_length(functions); i++) {
        json_object *change = json_object_array_get_idx(functions, i);
        if (strcmp(report_text(change, "function"), function) == 0)
            return change;
    }
    test_fail("no %s in %s", function, json_object_to_json_string(diff));
}

static double number(json_object *change, const char *key)
{
    return json_object_get_double(report_value(change, key));
}

static bool takes_about(json_object *diff, const char *function, const char *key, double seconds)
{
    double measured = number(change_of(diff, function), key);
    return measured > 0.85 * seconds && measured < 1.15 * seconds;
}

/* On a busy machine, the program or psample can be late by a whole phase. */
static void record_true_to_plan(const char *output, int parse, int compute, int store)
{
    for (int tries = 0; tries < 25; tries++) {
        record_phases(output, test_format("%d %d %d", parse, compute, store));
        const char *text = run_ok("psample-report --json --diff %s %s", output, output);
        json_object *own = report_value(report_parse(text), "diff");
        if (strstr(text, "\"parse\"") && strstr(text, "\"compute\"") && strstr(text, "\"store\"") &&
            takes_about(own, "parse", "total_seconds", parse / 1000.0) &&
            takes_about(own, "compute", "total_seconds", compute / 1000.0) &&
            takes_about(own, "store", "total_seconds", store / 1000.0))
            return;
    }
    test_fail("the seconds are never those that the program spent");
}

static void real_runs_are_compared_in_seconds(UNUSED void **state)
{
    record_true_to_plan("a.smp", 200, 200, 200);

    record_true_to_plan("b.smp", 200, 600, 200);
    const char *summary = run_ok("psample-report --diff a.smp b.smp");
    assert_contains(summary, "in seconds");
    assert_matches(summary, "^ +[12].. ms +[56].. ms +\\+[2-5].. ms [ 0-9.%]*  compute$");
    assert_matches(summary, "pause +waits throughout");
    assert_lacks(summary, "parse");
    assert_lacks(summary, "store");
    json_object *diff = diff_json();
    assert_string_equal(report_text(diff, "ranked_by"), "seconds");
    /* Where the sleeps are, which each libc names in its own way. */
    assert_string_equal(
        report_text(json_object_array_get_idx(report_value(diff, "functions"), 0), "self_changed"),
        "true");
    assert_string_equal(report_text(change_of(diff, "compute"), "total_changed"), "true");
    assert_true(takes_about(diff, "compute", "base_total_seconds", 0.2));
    assert_string_equal(report_text(change_of(diff, "parse"), "total_changed"), "false");

    record_true_to_plan("b.smp", 400, 400, 400);
    summary = run_ok("psample-report --diff a.smp b.smp");
    assert_matches(summary, "\\+[0-9.]+ ms .*%  parse\n");
    assert_matches(summary, "\\+[0-9.]+ ms .*%  compute\n");
    assert_matches(summary, "\\+[0-9.]+ ms .*%  store\n");

    record_true_to_plan("b.smp", 200, 200, 200);
    summary = run_ok("psample-report --diff a.smp b.smp");
    /* Starting and ending are not planned, and can really differ on a busy machine. */
    assert_lacks(summary, "  parse");
    assert_lacks(summary, "  compute");
    assert_lacks(summary, "  store");
    summary = run_ok("psample-report --diff b.smp b.smp");
    assert_int_equal(count_occurrences(summary, "none beyond sampling noise"), 2);
}

enum { FUNCTIONS = 40 };

/* One thread, in a function picked by chance in each round. The first has `weight` chances. */
static void write_random(const char *path, uint64_t *random, int rounds, unsigned weight,
                         int intervals, const char *ending)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_append_string(&text, "#: header version=1 t=1000 event=wall interval=1\n"
                                "#: process pid=1 name=p\n#: thread pid=1 tid=1\n");
    for (int i = 0; i < FUNCTIONS; i++)
        buffer_printf(&text, "#: code_name pid=1 start=%x00 size=100 name=f%d\n", i + 1, i);
    for (int i = 0; i < rounds; i++) {
        uint64_t pick = random_below(random, FUNCTIONS - 1 + weight);
        int time = 1000 + i * intervals;
        buffer_printf(&text, "#: round t=%d n=%d\nE: t=%d;p=1;s=R;n=%d\t%x10\n", time, intervals,
                      time, intervals, pick < FUNCTIONS ? (unsigned)pick + 1 : 1);
    }
    if (ending)
        buffer_printf(&text, "#: %s t=%d pid=1 tid=1\n", ending, 1000 + rounds * intervals);
    write_text(path, buffer_string(&text));
}

static void chance_is_seldom_called_a_change(UNUSED void **state)
{
    static const struct {
        int rounds, intervals;
        const char *ranked_by;
    } others[] = {{2000, 1, "seconds"}, {200, 10, "seconds"}, {5000, 1, "share"}};
    uint64_t random = 19;
    size_t alarms = 0;
    for (size_t i = 0; i < 18; i++) {
        write_random("a.smp", &random, 2000, 1, 1, NULL);
        write_random("b.smp", &random, others[i % 3].rounds, 1, others[i % 3].intervals, NULL);
        const char *json = run_ok("psample-report --json --diff a.smp b.smp");
        assert_contains(json, test_format("\"ranked_by\": \"%s\"", others[i % 3].ranked_by));
        alarms += count_occurrences(json, "\"self_changed\": true");
    }
    assert_in_range(alarms, 0, 2);
    write_random("b.smp", &random, 2000, 3, 1, NULL);
    assert_string_equal(report_text(change_of(diff_json(), "f0"), "self_changed"), "true");
}

static void one_wait_for_a_cpu_is_one_sample(UNUSED void **state)
{
    uint64_t random = 5;
    write_random("a.smp", &random, 2000, 1, 1, NULL);
    for (int waiting = 0; waiting <= 39; waiting += 39) {
        run_ok("cp a.smp b.smp && printf '#: code_name pid=1 start=9900 size=100 name=rare\\n"
               "E: t=3000;p=1;s=R;n=40;w=%d\\t9910\\n' >>b.smp",
               waiting);
        assert_string_equal(report_text(change_of(diff_json(), "rare"), "self_changed"),
                            waiting ? "false" : "true");
    }
}

static void unlike_recordings_are_compared_as_shares(UNUSED void **state)
{
    uint64_t random = 3;
    write_random("a.smp", &random, 1000, 1, 1, "exit");
    write_random("b.smp", &random, 3000, 1, 1, NULL);
    assert_string_equal(report_text(diff_json(), "ranked_by"), "share");
    assert_contains(run_ok("psample-report --diff a.smp b.smp"), "as shares");
    write_random("b.smp", &random, 3000, 1, 1, "exit");
    assert_string_equal(report_text(diff_json(), "ranked_by"), "seconds");
    assert_contains(run_ok("psample-report --json --diff a.smp a.smp b.smp"),
                    "\"ranked_by\": \"share\"");
    run_ok("sed -i 's/ interval=1//' a.smp");
    assert_string_equal(report_text(change_of(diff_json(), "f0"), "self_seconds"), "null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(real_runs_are_compared_in_seconds),
        HANG_TEST(chance_is_seldom_called_a_change),
        HANG_TEST(one_wait_for_a_cpu_is_one_sample),
        HANG_TEST(unlike_recordings_are_compared_as_shares),
    };
    return RUN_TESTS(tests);
}
