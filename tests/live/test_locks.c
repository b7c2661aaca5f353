/* --format locks and stalls, against a program that measures its own waits. */
#include "tests/support/hang_report.h"
#include "tests/support/host.h"
#include "tests/support/target.h"

#include <math.h>
#include <stdlib.h>

/* Returns what the program printed. */
static char *record(const char *flags, const char *arguments)
{
    return run_ok("psample -q --no-store %s -o run.smp -- %s %s", flags,
                  fixture_build("contended.c", "gcc -O2 -g -pthread"), arguments);
}

static json_object *list_of(const char *format, const char *path)
{
    return report_value(report_parse(run_ok("psample-report --format %s --json %s", format, path)),
                        format);
}

static json_object *first_of(json_object *list)
{
    require(json_object_array_length(list) > 0);
    return json_object_array_get_idx(list, 0);
}

static double number(json_object *object, const char *key)
{
    return json_object_get_double(report_value(object, key));
}

static bool is_in(json_object *party, const char *function)
{
    return strstr(json_object_to_json_string(report_value(party, "frames")), function);
}

static double seconds_in(json_object *lock, const char *function)
{
    json_object *holders = report_value(lock, "holders");
    double seconds = 0;
    for (size_t i = 0; i < json_object_array_length(holders); i++) {
        json_object *holder = json_object_array_get_idx(holders, i);
        seconds += is_in(holder, function) ? number(holder, "seconds") : 0;
    }
    return seconds;
}

struct holder_case {
    const char *flags, *mode, *lock, *kind, *function;
};

static void the_holder_is_named_and_no_bystander(void **state)
{
    const struct holder_case *wanted = *state;
    json_object *lock;
    double waited, held = 0, blamed = 0;
    /* On a busy machine a holder may never be caught on a CPU, and a slow one has few rounds. In a
     * guest, a recording has two or three of its stacks. */
    bool has_enough = false;
    for (int tries = 0; tries < 40 && !has_enough; tries++) {
        const char *truth = record(wanted->flags, test_format("%s 700", wanted->mode));
        waited = strtod(strstr(truth, "waited ") + strlen("waited "), NULL);
        lock = first_of(list_of("locks", "run.smp"));
        double in_holder = seconds_in(lock, wanted->function), all = number(lock, "wait_seconds");
        held += in_holder;
        blamed += seconds_in(lock, "innocent");
        has_enough = (test_is_emulated() ? held >= 0.5 * all : in_holder >= 0.2 * all) &&
                     in_holder > seconds_in(lock, "innocent") &&
                     (waited == 0 || all < 1.2 * waited);
    }
    assert_string_equal(report_text(lock, "object"), wanted->lock);
    assert_string_equal(report_text(lock, "kind"), wanted->kind);
    assert_true(is_in(first_of(report_value(lock, "waiters")), "work_once"));
    assert_true(is_in(first_of(report_value(lock, "holders")), wanted->function));
    assert_true(blamed < 0.1 * held);
    /* The program's figure includes the wait for a CPU after the wait for the lock. */
    require(waited == 0 || number(lock, "wait_seconds") < 1.2 * waited);
    require(number(lock, "wait_seconds") > 0.3 * waited);

    const char *screen = run_ok("psample-report --format locks run.smp | head -24");
    assert_contains(screen, wanted->lock);
    assert_contains(screen, wanted->function);
    assert_lacks(run_ok("psample-report --format locks run.smp"), "pool_");
    assert_contains(run_ok("psample-report run.smp"), wanted->lock);
    assert_contains(run_ok("psample-report --format top run.smp | head -4"), wanted->lock);
}

static void every_sampled_wait_counts(UNUSED void **state)
{
    record("", "sleeps 400");
    json_object *locks = list_of("locks", "run.smp");
    double listed = 0;
    for (size_t i = 0; i < json_object_array_length(locks); i++)
        listed += number(json_object_array_get_idx(locks, i), "wait_seconds");
    json_object *summary = report_parse(
        run_ok("psample-report --json --state blocked --focus 'lll_lock_wait|mutex_lock' run.smp"));
    assert_true(fabs(listed - number(summary, "amount") / 1e9) < 0.02 * listed);

    run_ok("psample-report --symbolize -o named.smp run.smp");
    assert_string_equal(json_object_to_json_string(list_of("locks", "named.smp")),
                        json_object_to_json_string(locks));
    run_ok("grep -v '^#: lock_' run.smp >old.smp");
    assert_contains(run_shell("psample-report --format locks old.smp").err,
                    "does not say for which");
}

/* The program spends as long outside its lock as inside. Waits for a CPU can double one side in one
 * run; ticks on demand that counted as samples would inflate it in every run. */
static void a_holder_gets_no_extra_samples(UNUSED void **state)
{
    for (int tries = 0; tries < 12; tries++) {
        record("", "computes 700");
        const char *folded = run_ok("psample-report --format folded run.smp");
        if (2 * folded_count(folded, "rebuild_index") < 3 * folded_count(folded, "innocent_work"))
            return;
    }
    test_fail("the code that holds the lock always gets far more than its share");
}

static void holds_too_short_to_catch_blame_nothing_else(UNUSED void **state)
{
    record("-F 500", "brief 500");
    json_object *locks = list_of("locks", "run.smp");
    for (size_t i = 0; i < json_object_array_length(locks); i++) {
        json_object *lock = json_object_array_get_idx(locks, i);
        require(seconds_in(lock, "innocent") <= 0.05 + 0.15 * number(lock, "wait_seconds"));
    }
}

static void a_file_lock_is_named_by_its_path(UNUSED void **state)
{
    record("", "flock 200");
    json_object *lock = first_of(list_of("locks", "run.smp"));
    assert_string_equal(report_text(lock, "kind"), "flock");
    assert_contains(report_text(lock, "object"), "/journal.lock");
}

static json_object *stall_during(json_object *stalls, double start, double length)
{
    for (size_t i = 0; i < json_object_array_length(stalls); i++) {
        json_object *stall = json_object_array_get_idx(stalls, i);
        double from = fmax(start, number(stall, "start"));
        double to = fmin(start + length, number(stall, "start") + number(stall, "seconds"));
        if (to - from > 0.5 * length && number(stall, "seconds") < 1.5 * length)
            return stall;
    }
    return NULL;
}

static bool finds_the_stalls(void)
{
    char *truth = record("-F 300", "stalls 1800 600");
    json_object *stalls = list_of("stalls", "run.smp");
    size_t found = 0;
    for (char *line = truth; (line = strstr(line, "stall ")); found++) {
        char trouble = line[strlen("stall ")];
        double start = strtod(line + strlen("stall x"), &line), length = strtod(line, &line);
        json_object *stall = stall_during(stalls, start, length);
        if (!stall)
            return false;
        assert_true(is_in(stall, trouble == 'l'   ? "take"
                                 : trouble == 'i' ? "query_backend"
                                                  : "collect_garbage"));
        if (trouble != 'l')
            continue;
        json_object *wait = report_value(stall, "waits_for");
        assert_string_equal(report_text(wait, "object"), "index_lock");
        assert_true(is_in(first_of(report_value(wait, "holder_stacks")), "flush_journal"));
    }
    return found == 3;
}

/* On a busy machine the waits for a CPU can drown them. */
static void stalls_are_found_with_no_hint(UNUSED void **state)
{
    if (test_is_emulated() && !HOST_IS_AARCH64)
        test_skip("this guest's processors take turns");
    for (int tries = 0; !finds_the_stalls(); tries++)
        require(tries < 20);
    const char *screen = run_ok("psample-report --format stalls run.smp");
    assert_matches(screen, "held for .* by thread [0-9]+ \\(helper\\)");
    assert_lacks(screen, "(idler)");
}

#define HOLDER_CASE(name, ...) \
    HANG_CASE(name, the_holder_is_named_and_no_bystander, (&(struct holder_case){__VA_ARGS__}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOLDER_CASE("a holder that computes", "", "computes", "index_lock", "mutex",
                    "rebuild_index"),
        HOLDER_CASE("the same, by ptrace", "--engine ptrace", "computes", "index_lock", "mutex",
                    "rebuild_index"),
        HOLDER_CASE("a holder that sleeps", "", "sleeps", "index_lock", "mutex", "flush_journal"),
        HOLDER_CASE("a writer", "", "rwlock", "table_lock", "rwlock", "flush_journal"),
        HANG_TEST(every_sampled_wait_counts),
        HANG_TEST(a_holder_gets_no_extra_samples),
        HANG_TEST(holds_too_short_to_catch_blame_nothing_else),
        HANG_TEST(a_file_lock_is_named_by_its_path),
        HANG_TEST(stalls_are_found_with_no_hint),
    };
    return RUN_TESTS(tests);
}
