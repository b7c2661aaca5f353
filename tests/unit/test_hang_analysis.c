/* The verdict on recordings that are written here, where every time and edge is known. */
#include "tests/support/hang_report.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/random.h"

#define HEADER                                                                                   \
    "#: header version=1 t=100 event=wall interval=0.01\n#: process t=100 pid=1 machine=x86_64 " \
    "name=app\n"

static char *thread(int tid)
{
    return test_format("T: %d\n#: thread t=100 pid=1 tid=%d name=t%d\n", tid, tid, tid);
}

static char *asleep(int tid, const char *time)
{
    return test_format("E: t=%s;p=%d;s=S;sc=202;h=1\t1000 2000\n", time, tid);
}

static char *waits_for(int tid, int holder, const char *more)
{
    return test_format("#: wait t=100.5 pid=1 tid=%d kind=mutex address=%x holders=%d %s\n", tid,
                       0x1000 * holder, holder, more);
}

static json_object *judge(const char *records, const char *options)
{
    write_text("run.smp", records);
    return report_parse(run_ok("psample-report --format hang --json %s run.smp", options));
}

/* Threads 1 and 2 wait for each other from 100 s on. */
static char *crossed(const char *since, const char *then)
{
    return test_format(HEADER "%s%s#: round t=100\n%s%s%s%s%s#: round t=110\n#: totals t=110\n",
                       thread(1), thread(2), asleep(1, "100.000000"), asleep(2, "100.000000"),
                       waits_for(1, 2, since), waits_for(2, 1, since), then);
}

static void a_cycle_needs_its_proof(UNUSED void **state)
{
    assert_verdict(judge(crossed("since=100", ""), ""), "blocked");
    assert_only_cycle(judge(crossed("since=100", "#: deadlock t=101 threads=1,2\n"), ""), "t1",
                      "t2");
    assert_verdict(judge(crossed("since=100", "#: deadlock t=101 threads=1\n"), ""), "blocked");
}

static void a_slow_start_is_no_part_of_the_look(UNUSED void **state)
{
    char *records =
        test_format(HEADER "%s%s#: round t=100\n%s%s%s#: round t=100.5\n#: totals t=100.5\n",
                    thread(1), thread(2), asleep(1, "100.300000"), asleep(2, "100.300000"),
                    waits_for(1, 2, "since=100.3"));
    assert_verdict(judge(records, ""), "blocked");
}

/* Of 2 s, only the last so many milliseconds have rounds. */
static json_object *judge_after_break(int watched, int waited)
{
    CLEANUP(buffer_deinit) struct buffer records = {0};
    buffer_printf(&records, HEADER "%s%s#: round t=100\n%s%s", thread(1), thread(2),
                  asleep(1, "100.000000"), asleep(2, "100.000000"));
    for (int left = watched; left >= 0; left -= 10)
        buffer_printf(&records, "#: round t=%.3f\n", 102 - left / 1e3);
    buffer_printf(&records, "%s#: totals t=102\n",
                  waits_for(1, 2, test_format("since=%.3f", 102 - waited / 1e3)));
    return judge(buffer_string(&records), "");
}

static void a_break_is_no_part_of_the_look(UNUSED void **state)
{
    assert_verdict(judge_after_break(1990, 600), "progress");
    assert_verdict(judge_after_break(700, 600), "blocked");
    assert_verdict(judge_after_break(700, 400), "progress");
    assert_verdict(judge_after_break(100, 100), "progress");
}

static void a_proof_ends_when_a_thread_moves(UNUSED void **state)
{
    char *records =
        crossed("since=100",
                test_format("#: deadlock t=101 threads=1,2\n#: round t=104\n#: round t=105\n%s%s",
                            asleep(2, "105.000000"), waits_for(2, 1, "since=105")));
    assert_verdict(judge(records, ""), "blocked");
    assert_verdict(judge(records, "--to 4.5"), "deadlock");
}

static void a_lock_that_changes_hands_is_progress(UNUSED void **state)
{
    assert_verdict(judge(crossed("since=109.9", ""), ""), "progress");
}

static void a_filter_keeps_the_threads_that_are_waited_for(UNUSED void **state)
{
    assert_only_cycle(judge(crossed("since=100", "#: deadlock t=101 threads=1,2\n"), "--tid 2"),
                      "t1", "t2");
}

static const char *headline_of_lone(const char *wait)
{
    char *records =
        test_format(HEADER "%s#: round t=100\n%s#: wait t=100.5 since=100 pid=1 tid=1 %s\n"
                           "#: round t=110\n#: totals t=110\n",
                    thread(1), asleep(1, "100.000000"), wait);
    json_object *report = judge(records, "");
    return test_format("%s: %s", report_text(report, "verdict"), report_text(report, "headline"));
}

static void flags_decide_and_older_words_stand_for_them(UNUSED void **state)
{
#define SOCKET "kind=socket access=read has_queues=1 "
    assert_matches(headline_of_lone(SOCKET "object=a"), "^idle");
    assert_matches(headline_of_lone(SOCKET "object=a connected=1"), "^idle");
    assert_matches(headline_of_lone(SOCKET "object=a connected=1 unanswered=1"), "^blocked");

    assert_matches(headline_of_lone("kind=semaphore"), "^blocked.*no thread is left to wake it$");
    assert_matches(headline_of_lone("kind=semaphore shared=1"), "semaphore$");
    assert_matches(headline_of_lone("kind=semaphore type=process-shared"), "semaphore$");

    assert_contains(headline_of_lone("kind=rwlock"), "whose owner is not recorded");
    assert_contains(headline_of_lone("kind=rwlock read_locked=1"), "held by readers");
    assert_contains(headline_of_lone("kind=rwlock type=read-locked"), "held by readers");
}

static void a_classic_recording_is_judged_by_its_stacks(UNUSED void **state)
{
    write_text("old.smp", "T: 7\nE: t=100.000000;p=7;r_eax=fffffdfc;r_oeax=a2\tb7fe1424 08048512\n"
                          "E: t=103.000000;p=7;r_eax=fffffdfc;r_oeax=a2\tb7fe1424 08048512\n");
    char *text = run_ok("psample-report --format hang old.smp");
    assert_matches(text, "^Idle: the only thread sleeps");
    assert_contains(text, "does not say who holds what");
    assert_contains(text, "not seen to move for 3.00 s");

    json_object *report =
        judge("T: 7\nE: t=100.000000;p=7\t08048512\nE: t=103.000000;p=7\t08048512\n", "");
    assert_verdict(report, "spinning");
    assert_string_equal(report_text(report_thread(report, ""), "waits_for"), "null");
}

static void a_recording_with_no_samples_gets_no_verdict(UNUSED void **state)
{
    write_text("run.smp", HEADER);
    struct run run = run_shell("psample-report --format hang run.smp");
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "no thread was sampled");
}

/* Each thread waits for holders[tid], and the proof names them all. */
static char *graph(const int *holders, int count)
{
    struct buffer text = {0};
    buffer_append_string(&text, HEADER "#: round t=100\n");
    for (int tid = 1; tid <= count; tid++)
        buffer_printf(&text, "%s%s%s", thread(tid), asleep(tid, "100.000000"),
                      waits_for(tid, holders[tid], "since=100"));
    buffer_append_string(&text, "#: deadlock t=101 threads=1");
    for (int tid = 2; tid <= count; tid++)
        buffer_printf(&text, ",%d", tid);
    buffer_append_string(&text, "\n#: round t=102\n");
    return test_own(buffer_take(&text));
}

static void cycles_are_exactly_the_threads_that_reach_themselves(UNUSED void **state)
{
    enum { COUNT = 24, TRIALS = 12 };
    uint64_t seed = 4;
    for (int trial = 0; trial < TRIALS; trial++) {
        int holders[COUNT + 1];
        for (int tid = 1; tid <= COUNT; tid++)
            holders[tid] = 1 + (int)random_below(&seed, COUNT);
        json_object *report = judge(graph(holders, COUNT), "");
        size_t expected = 0, listed = 0;
        for (int tid = 1; tid <= COUNT; tid++) {
            int at = holders[tid];
            for (int step = 0; step < COUNT && at != tid; step++)
                at = holders[at];
            expected += at == tid;
            assert_string_equal(
                report_text(report_thread(report, test_format("t%d", tid)), "verdict"),
                at == tid ? "deadlock" : "blocked");
        }
        json_object *cycles = report_value(report, "cycles");
        for (size_t i = 0; i < json_object_array_length(cycles); i++) {
            json_object *cycle = json_object_array_get_idx(cycles, i);
            size_t length = json_object_array_length(cycle);
            for (size_t j = 0; j < length; j++, listed++)
                assert_int_equal(
                    holders[json_object_get_int(json_object_array_get_idx(cycle, j))],
                    json_object_get_int(json_object_array_get_idx(cycle, (j + 1) % length)));
        }
        assert_int_equal(listed, expected);
    }
}

static void a_very_long_chain_gives_a_short_report(UNUSED void **state)
{
    enum { COUNT = 20000 };
    int *holders = test_own(mem_zalloc(COUNT + 1, sizeof *holders));
    for (int tid = 1; tid <= COUNT; tid++)
        holders[tid] = tid == COUNT ? tid - 1 : tid + 1;
    write_text("run.smp", graph(holders, COUNT));
    char *text = run_ok("psample-report --format hang run.smp");
    assert_contains(text,
                    "Deadlock: 2 threads wait for each other, and 19998 more wait behind them.");
    assert_in_range(count_occurrences(text, "\n"), 10, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_cycle_needs_its_proof),
        HANG_TEST(a_slow_start_is_no_part_of_the_look),
        HANG_TEST(a_break_is_no_part_of_the_look),
        HANG_TEST(a_proof_ends_when_a_thread_moves),
        HANG_TEST(a_lock_that_changes_hands_is_progress),
        HANG_TEST(a_filter_keeps_the_threads_that_are_waited_for),
        HANG_TEST(flags_decide_and_older_words_stand_for_them),
        HANG_TEST(a_classic_recording_is_judged_by_its_stacks),
        HANG_TEST(a_recording_with_no_samples_gets_no_verdict),
        HANG_TEST(cycles_are_exactly_the_threads_that_reach_themselves),
        HANG_TEST(a_very_long_chain_gives_a_short_report),
    };
    return RUN_TESTS(tests);
}
