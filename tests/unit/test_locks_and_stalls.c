/* --format locks and stalls on made-up recordings, whose answers are known. A round is 10 ms. */
#include "base/array.h"
#include "base/buffer.h"
#include "base/random.h"
#include "tests/support/hang_report.h"

/* A stack is given by letters, innermost first; each is a function with that name. */
static struct buffer text;
static int rounds;

static void begin(int threads)
{
    text.length = 0;
    rounds = 0;
    buffer_append_string(&text, "#: header version=1 t=1000 event=wall interval=0.01\n"
                                "#: process pid=1 name=p machine=x86_64\n");
    for (int tid = 1; tid <= threads; tid++)
        buffer_printf(&text, "#: thread pid=1 tid=%d name=t%d\n", tid, tid);
    for (int name = 'a'; name <= 'z'; name++)
        buffer_printf(&text, "#: code_name pid=1 start=%x00 size=100 name=f_%c\n", name, name);
}

static void next_rounds(int count)
{
    for (; count > 0; count--) {
        rounds++;
        buffer_printf(&text, "#: round t=%d.%02d\n", 1000 + rounds / 100, rounds % 100);
    }
}

#define RUNS "s=R"
#define IN_FUTEX "s=S;h=1;sc=202"
#define IN_READ "s=S;h=1;sc=0"
#define IN_EPOLL "s=S;h=1;sc=232"
#define IN_SLEEP "s=S;h=1;sc=230"

static void sample(int tid, const char *attributes, const char *stack)
{
    buffer_printf(&text, "E: t=%d.%02d;p=%d;%s\t", 1000 + rounds / 100, rounds % 100, tid,
                  attributes);
    for (const char *name = stack; *name; name++)
        buffer_printf(&text, "%s%x10", name == stack ? "" : " ", *name);
    buffer_append_char(&text, '\n');
}

static void waits(int tid, const char *kind)
{
    sample(tid, IN_FUTEX, "wm");
    buffer_printf(&text, "#: lock_wait pid=1 tid=%d address=5000 kind=%s\n", tid, kind);
}

static void holds(int tid, const char *attributes, const char *stack, const char *evidence)
{
    sample(tid, attributes, stack);
    buffer_printf(&text, "#: lock_hold pid=1 tid=%d address=5000 evidence=%s\n", tid, evidence);
}

static json_object *list_of(const char *format, const char *flags)
{
    write_text("run.smp", buffer_string(&text));
    return report_value(
        report_parse(run_ok("psample-report --format %s --json %s run.smp", format, flags)),
        format);
}

static long milliseconds(json_object *object, const char *key)
{
    return (long)(json_object_get_double(report_value(object, key)) * 1000 + 0.5);
}

static json_object *item(json_object *list, size_t index)
{
    require(index < json_object_array_length(list));
    return json_object_array_get_idx(list, index);
}

static const char *innermost(json_object *object)
{
    return report_text(item(report_value(object, "frames"), 0), "function");
}

/* "f_a 60, f_b 20" */
static const char *holders_of(json_object *lock)
{
    const char *all = "";
    json_object *holders = report_value(lock, "holders");
    for (size_t i = 0; i < json_object_array_length(holders); i++)
        all = test_format("%s%s%s %ld", all, i ? ", " : "", innermost(item(holders, i)),
                          milliseconds(item(holders, i), "seconds"));
    return all;
}

static void a_holder_is_charged_only_for_the_waits_of_its_rounds(UNUSED void **state)
{
    begin(4);
    next_rounds(1);
    holds(3, IN_READ, "zm", "recorded"); /* with nobody waiting */
    next_rounds(5);
    holds(3, IN_READ, "am", "recorded");
    waits(1, "mutex");
    waits(2, "mutex");
    next_rounds(3);
    sample(3, IN_SLEEP, "zm");
    sample(2, IN_SLEEP, "zm");
    next_rounds(1);
    holds(4, RUNS, "bm", "recorded");
    next_rounds(1); /* a sample that is not held says nothing of this round */
    next_rounds(1);
    sample(1, RUNS, "m");

    json_object *lock = item(list_of("locks", ""), 0);
    assert_string_equal(report_text(lock, "object"), "0x5000");
    assert_int_equal(milliseconds(lock, "wait_seconds"), 90);
    assert_string_equal(holders_of(lock), "f_a 60, f_b 10");
    assert_int_equal(milliseconds(lock, "no_holder_seconds"), 20);
    assert_string_equal(holders_of(item(list_of("locks", "--tid 2"), 0)), "f_a 30");
    lock = item(list_of("locks", "--from 0.075 --to 0.105"), 0);
    assert_int_equal(milliseconds(lock, "wait_seconds"), 40);
    assert_string_equal(holders_of(lock), "f_a 20, f_b 10");
    lock = item(list_of("locks", "run.smp"), 0);
    assert_string_equal(holders_of(lock), "f_a 120, f_b 20");
}

static void late_and_skipped_stacks_are_accounted_for(UNUSED void **state)
{
    begin(2);
    next_rounds(1);
    waits(1, "mutex");
    next_rounds(3);
    holds(2, RUNS ";n=3", "am", "recorded");
    for (int i = 0; i < 6; i++) {
        next_rounds(1);
        holds(2, RUNS, "zm", i < 2 ? "no-stack" : "skipped");
        if (i == 0)
            buffer_append_string(
                &text, "#: lock_hold pid=1 tid=2 address=5000 evidence=inferred stack=6210\n");
    }
    json_object *lock = item(list_of("locks", ""), 0);
    assert_int_equal(milliseconds(lock, "wait_seconds"), 100);
    assert_string_equal(holders_of(lock), "f_a 30, f_b 30");
    assert_int_equal(milliseconds(lock, "no_stack_seconds"), 30);
    assert_int_equal(milliseconds(lock, "no_holder_seconds"), 10);
}

static void an_unknown_futex_counts_once_a_thread_comes_back_to_it(UNUSED void **state)
{
    begin(2);
    next_rounds(1);
    waits(1, "futex");
    waits(2, "futex");
    next_rounds(50);
    assert_int_equal(json_object_array_length(list_of("locks", "")), 0);
    waits(1, "futex");
    assert_string_equal(report_text(item(list_of("locks", ""), 0), "kind"), "futex");
}

enum trouble { NONE, COMPUTES, SAME_FUNCTION, READS, LOCKS, IDLES };

/* Requests are shorter than a round, so each sample is drawn afresh. Returns the stalls. */
static json_object *serve(uint64_t seed, enum trouble trouble)
{
    static const char *const stacks[] = {"ahm", "bhm", "bhm", "chm"};
    begin(3);
    next_rounds(1);
    sample(3, IN_FUTEX, "im");
    while (rounds < 2000) {
        uint64_t pick = random_below(&seed, 6);
        next_rounds(1);
        if (rounds % 200 == 100 && trouble != NONE) {
            if (trouble == LOCKS) {
                waits(1, "mutex");
                holds(2, IN_SLEEP, "sm", "recorded");
            } else if (trouble == READS || trouble == IDLES) {
                sample(1, trouble == READS ? IN_READ : IN_EPOLL, trouble == READS ? "qhm" : "em");
            }
            for (int i = 0; i < 15; i++) {
                if (trouble == COMPUTES || trouble == SAME_FUNCTION)
                    sample(1, RUNS, trouble == SAME_FUNCTION ? "ahm" : i % 2 ? "xghm" : "yghm");
                next_rounds(1);
            }
            sample(2, IN_SLEEP, "zm");
            sample(1, RUNS, "chm");
        } else if (pick < COUNT_OF(stacks)) {
            sample(1, RUNS, stacks[pick]);
        } else {
            sample(1, pick == 4 ? IN_EPOLL : IN_READ, pick == 4 ? "em" : "qhm");
            if (trouble == IDLES && rounds % 7 == 0)
                sample(1, IN_EPOLL, "em");
        }
    }
    return list_of("stalls", "");
}

static void each_kind_of_stall_is_found_and_nothing_else(UNUSED void **state)
{
    static const char *const functions[] = {
        [COMPUTES] = "f_g", [SAME_FUNCTION] = "f_a", [READS] = "f_q", [LOCKS] = "f_w"};
    for (enum trouble trouble = COMPUTES; trouble <= LOCKS; trouble++) {
        json_object *stalls = serve(trouble, trouble);
        assert_int_equal(json_object_array_length(stalls), 10);
        for (size_t i = 0; i < 10; i++) {
            json_object *stall = item(stalls, i);
            assert_string_equal(report_text(stall, "function"), functions[trouble]);
            assert_in_range(milliseconds(stall, "offset") % 2000, 960, 1000);
            assert_in_range(milliseconds(stall, "seconds"), 150, 190);
            assert_string_equal(report_text(stall, "may_be_idle"), "false");
        }
        if (trouble == LOCKS)
            assert_string_equal(
                innermost(item(
                    report_value(report_value(item(stalls, 0), "waits_for"), "holder_stacks"), 0)),
                "f_s");
    }
}

static void chance_and_idle_waits_are_no_stalls(UNUSED void **state)
{
    size_t alarms = 0;
    for (uint64_t seed = 1; seed <= 20; seed++)
        alarms += json_object_array_length(serve(seed, NONE));
    assert_in_range(alarms, 0, 1);
    assert_int_equal(json_object_array_length(serve(1, IDLES)), 0);
}

static void a_routine_is_no_stall(UNUSED void **state)
{
    static const char *const phases[] = {"am", "bm", "cm", "dm"};
    begin(3);
    while (rounds < 2000) {
        next_rounds(1);
        sample(1, RUNS, phases[rounds / 50 % 4]);
        if (rounds % 200 <= 15) /* a job on a timer */
            sample(2, rounds % 200 < 15 ? RUNS : IN_SLEEP, rounds % 200 < 15 ? "jm" : "zm");
        if (rounds % 100 == 1)
            sample(3, IN_SLEEP, "zm");
    }
    assert_int_equal(json_object_array_length(list_of("stalls", "")), 0);
}

static void a_stall_in_a_loop_of_one_function_is_found(UNUSED void **state)
{
    for (int sleeps = 0; sleeps < 2; sleeps++) {
        begin(1);
        while (rounds < 2000) {
            next_rounds(1);
            bool stalls = rounds % 200 >= 100 && rounds % 200 < 115;
            sample(1, sleeps && !stalls ? IN_SLEEP : RUNS, stalls ? "shm" : "ahm");
        }
        json_object *stalls = list_of("stalls", "");
        assert_int_equal(json_object_array_length(stalls), 10);
        assert_string_equal(report_text(item(stalls, 9), "function"), "f_s");
    }
}

static void stalls_that_recur_show_in_a_function_that_takes_half_the_time(UNUSED void **state)
{
    uint64_t random = 5;
    begin(1);
    while (rounds < 2000) {
        next_rounds(1);
        bool stalls = rounds % 200 >= 100 && rounds % 200 < 115;
        sample(1, RUNS, stalls || random_below(&random, 2) ? "ahm" : "bhm");
    }
    json_object *stalls = list_of("stalls", "");
    assert_in_range(json_object_array_length(stalls), 10, 11);
    for (size_t i = 0; i < 9; i++)
        assert_in_range(milliseconds(item(stalls, i), "offset") % 2000, 900, 1000);
}

static void idle_threads_leave_room_in_the_summary(UNUSED void **state)
{
    begin(200);
    buffer_append_string(&text,
                         "#: thread pid=1 tid=199 name=t1\n#: thread pid=1 tid=200 name=t1\n");
    next_rounds(1);
    for (int tid = 3; tid <= 200; tid++)
        sample(tid, IN_FUTEX, test_format("%c", 'n' + tid % 12));
    while (rounds < 100) {
        next_rounds(1);
        sample(1, IN_READ, rounds % 3 ? "am" : "bm");
        sample(2, RUNS, "cm");
    }
    write_text("run.smp", buffer_string(&text));
    const char *summary = run_ok("psample-report run.smp");
    assert_contains(summary, "t1 (tid 1)");
    assert_matches(summary, "read +f_a < f_m");
    assert_matches(summary, "read +f_b < f_m");
    assert_lacks(summary, "f_x");
    summary = run_ok("psample-report --long --long --long run.smp");
    assert_contains(summary, "f_x");
    assert_contains(summary, "t1 (2 idle threads)");
    assert_contains(run_ok("psample-report --format folded --thread-names run.smp"),
                    "t2;f_m;f_c 99\n");
    assert_int_equal(run_shell("psample-report --thread-names run.smp").status, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_holder_is_charged_only_for_the_waits_of_its_rounds),
        HANG_TEST(late_and_skipped_stacks_are_accounted_for),
        HANG_TEST(an_unknown_futex_counts_once_a_thread_comes_back_to_it),
        HANG_TEST(each_kind_of_stall_is_found_and_nothing_else),
        HANG_TEST(chance_and_idle_waits_are_no_stalls),
        HANG_TEST(a_routine_is_no_stall),
        HANG_TEST(a_stall_in_a_loop_of_one_function_is_found),
        HANG_TEST(stalls_that_recur_show_in_a_function_that_takes_half_the_time),
        HANG_TEST(idle_threads_leave_room_in_the_summary),
    };
    int failures = RUN_TESTS(tests);
    buffer_deinit(&text);
    return failures;
}
