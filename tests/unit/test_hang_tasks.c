/* The verdict on tasks, in recordings that are written here. */
#include "tests/support/hang_report.h"

#include "base/buffer.h"
#include "base/random.h"

static char *task(int id, const char *more)
{
    return test_format("#: task pid=1 id=%d stack=f=0:0; %s\n", id, more);
}

static void write_recording(const char *list, const char *tasks)
{
    write_text("run.smp",
               test_format("#: header version=1 t=100 event=wall interval=0.01\n"
                           "#: process t=100 pid=1 machine=x86_64 name=app\n"
                           "T: 1\n#: thread t=100 pid=1 tid=1 name=app\n#: round t=100\n"
                           "E: t=100.000000;p=1;s=S;sc=232;h=1\t1000 2000\n#: round t=110\n"
                           "#: runtime_frame id=0 language=go function=main.f file=f.go line=3\n"
                           "#: task_list t=110 pid=1 language=go %s\n%s#: totals t=110\n",
                           list, tasks));
}

static json_object *judge(const char *tasks)
{
    write_recording("", tasks);
    return report_parse(run_ok("psample-report --format hang --json run.smp"));
}

static json_object *judge_two(const char *first, const char *second)
{
    return judge(test_format("%s%s", task(10, first), task(11, second)));
}

#define LOCK "waits=1 kind=mutex address=1000 inferred=1 "
#define RECEIVE "waits=1 kind=queue access=read address=2000 "

static void a_cycle_needs_waits_that_stay(UNUSED void **state)
{
    json_object *report = judge_two(LOCK "holders=1", LOCK "holders=0");
    assert_verdict(report, "deadlock");
    assert_string_equal(report_text(report, "certainty"), "inferred");
    assert_string_equal(report_text(report, "task_cycles"), "[[10,11]]");
    assert_verdict(judge_two(LOCK "holders=1 moving=1", LOCK "holders=0"), "progress");
    assert_verdict(judge_two(LOCK "holders=1 timed=1 stuck=1", LOCK "holders=0"), "blocked");
}

static void a_leak_is_a_hang_only_if_it_matters(UNUSED void **state)
{
    const char *sleeper = "waits=1 kind=sleep timed=1";
    json_object *report = judge_two(sleeper, RECEIVE "never_wakes=1");
    assert_verdict(report, "idle");
    assert_contains(report_text(report, "leaks"), "\"count\":1,\"function\":\"main.f\"");
    assert_verdict(judge_two(sleeper, RECEIVE "never_wakes=1 main=1"), "blocked");
    assert_verdict(judge_two(sleeper, RECEIVE "never_wakes=1 holds_lock=1"), "blocked");
    assert_verdict(judge_two(RECEIVE "never_wakes=1 inferred=1 holders=1",
                             RECEIVE "never_wakes=1 inferred=1 holders=0"),
                   "idle");
}

static void a_parked_main_is_hung_only_with_all_others(UNUSED void **state)
{
    const char *parked = "main=1 waits=1 kind=select parked=1 never_wakes=1";
    json_object *report = judge_two(parked, RECEIVE);
    assert_verdict(report, "idle");
    assert_string_equal(report_text(report, "leaks"), "[]");
    assert_verdict(judge_two(parked, RECEIVE "never_wakes=1"), "blocked");
}

static void a_holder_outside_the_list_is_ignored(UNUSED void **state)
{
    json_object *report = judge_two(LOCK "stuck=1 holders=2,-1,99999", RECEIVE);
    assert_verdict(report, "blocked");
    assert_contains(run_ok("psample-report --format hang run.smp"), "whose holder is unknown");
}

static void what_was_not_seen_is_said(UNUSED void **state)
{
    write_recording("problem=the%20rest%1b", task(1, RECEIVE));
    assert_contains(run_ok("psample-report --format hang run.smp"),
                    "Not seen in process 1: the rest\\x1b.");
}

/* Against the plain way: strike out tasks that could wake until none is left to strike. */
static void endless_tasks_are_the_largest_closed_set(UNUSED void **state)
{
    enum { ROUNDS = 20, TASKS = 12 };
    uint64_t seed = 17;
    for (int round = 0; round < ROUNDS; round++) {
        int holders[TASKS][2];
        bool needs_all[TASKS], endless[TASKS];
        const char *records = "";
        for (int i = 0; i < TASKS; i++) {
            uint64_t bits = random_next(&seed);
            holders[i][0] = (int)((bits >> 8) % TASKS);
            holders[i][1] = (int)((bits >> 24) % TASKS);
            needs_all[i] = bits & 1;
            endless[i] = bits & 6;
            records = test_format(
                "%s%s", records,
                task(i, test_format("waits=1 kind=future holders=%d,%d needs_all=%d timed=%d",
                                    holders[i][0], holders[i][1], needs_all[i], !endless[i])));
        }
        for (int step = 0; step < TASKS * TASKS; step++) {
            int i = step % TASKS;
            int asleep = endless[holders[i][0]] + endless[holders[i][1]];
            endless[i] &= asleep >= (needs_all[i] ? 1 : 2);
        }
        json_object *report = judge(records), *tasks = report_value(report, "tasks");
        bool any = false;
        for (size_t i = 0; i < TASKS; i++) {
            json_object *listed = json_object_array_get_idx(tasks, i);
            bool expected = endless[json_object_get_int(report_value(listed, "id"))];
            assert_string_equal(report_text(listed, "never_wakes"), expected ? "true" : "false");
            any |= expected;
        }
        assert_verdict(report, any ? "deadlock" : "idle");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_cycle_needs_waits_that_stay),
        HANG_TEST(a_leak_is_a_hang_only_if_it_matters),
        HANG_TEST(a_parked_main_is_hung_only_with_all_others),
        HANG_TEST(a_holder_outside_the_list_is_ignored),
        HANG_TEST(what_was_not_seen_is_said),
        HANG_TEST(endless_tasks_are_the_largest_closed_set),
    };
    return RUN_TESTS(tests);
}
