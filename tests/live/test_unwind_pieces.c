/* psample on a running thread whose stack is in several pieces. */
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#define SPLIT                                                                          \
    " -fsplit-stack -Wl,-z,now" /* the lazy binder needs more stack than a segment has \
                                 */

enum { SPLIT_DEPTH = 200 };

/* Leaves run.smp, which holds at least this many samples of a running thread. */
static struct stack_tally record(const char *program, const char *arguments, const char *engine,
                                 size_t running)
{
    struct child *target = child_start("%s %s", program, arguments);
    child_expect(target, "ready");
    struct stack_tally tally;
    size_t rounds = running;
    do {
        rounds *= 2;
        run_ok("psample -q -p %d --engine %s -F 200 -s %zu -o run.smp", target->pid, engine,
               rounds);
        tally = tally_stacks("run.smp");
    } while (tally.running < running && rounds < 1000 * running);
    assert_true(tally.running >= running);
    child_kill(target);
    return tally;
}

static void require_split_stack(const char *program, const char *arguments, const char *pattern)
{
    assert_int_equal(record(program, arguments, "ptrace", 3).guessed, 0);
    require_whole_stacks("run.smp", 1);
    char *line = run_ok("psample-report --format folded run.smp | grep -m1 ';tip '");
    assert_matches(line, pattern);
    assert_int_equal(count_occurrences(line, ";descend"), SPLIT_DEPTH);
    assert_true(count_occurrences(line, ";__morestack") > SPLIT_DEPTH / 4);
}

static void a_split_stack_is_whole_from_the_first_sample(void **state)
{
    const char *program = fixture_build("split_stack.c", *state);
    require_split_stack(program, "main spin", "^_start;.*;main;.*body;.*;descend;tip ");
    require_split_stack(program, "thread spin", "^[^;]+;[^;]+;.*body;.*;descend;tip ");
}

static void a_signal_stack_leads_to_a_split_stack(UNUSED void **state)
{
    require_split_stack(fixture_build("split_stack.c", "gcc -O2" SPLIT), "handler spin",
                        "^_start;.*;main;.*body;.*;descend;(gsignal|raise);.*;tip ");
}

static void a_split_stack_is_whole_as_it_grows_and_shrinks(UNUSED void **state)
{
    record(fixture_build("split_stack.c", "gcc -O2" SPLIT), "main churn", "ptrace", 100);
    require_whole_stacks("run.smp", 1);
}

/* How many samples go by before the outcome of the first arrives depends on the machine. */
static void require_learned(const char *shape, const char *pattern)
{
    struct stack_tally tally = record(fixture_build("stack_shapes.c", "gcc -O2"),
                                      test_format("%s spin", shape), "ptrace", 50);
    assert_int_equal(tally.whole + tally.ends[STACK_END_COPY_CUT], tally.samples);
    assert_lacks(run_ok("grep '^E:' run.smp | tail -1"), "end=");
    assert_matches(folded_stacks("run.smp"), pattern);
}

static void other_pieces_are_learned(UNUSED void **state)
{
    require_learned("chained_stacks", "^_start;.*;main(;chained_stacks;call_on){12};tip ");
    require_learned("alternate_in_own", "^_start;.*;main;alternate_in_own;raise_from_afar;.*;tip ");
}

static void a_perf_event_says_that_it_has_one_piece(UNUSED void **state)
{
    if (run_shell("psample -q --engine perf -o probe.smp -- true").status != 0)
        test_skip("perf events are not allowed here");
    struct stack_tally tally =
        record(fixture_build("stack_shapes.c", "gcc -O2"), "nested_on_alternate spin", "perf", 3);
    assert_int_equal(tally.ends[STACK_END_COPY_CUT], tally.samples);
    tally = record(fixture_build("split_stack.c", "gcc -O2" SPLIT), "main spin", "perf", 3);
    assert_int_equal(tally.ends[STACK_END_COPY_CUT], tally.samples);
}

#define SPLIT_BY(command) \
    TEST_CASE(command SPLIT, a_split_stack_is_whole_from_the_first_sample, command SPLIT)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SPLIT_BY("gcc -O2"),
        SPLIT_BY("gcc -O0 -m32"),
        TEST(a_signal_stack_leads_to_a_split_stack),
        TEST(a_split_stack_is_whole_as_it_grows_and_shrinks),
        TEST(other_pieces_are_learned),
        TEST(a_perf_event_says_that_it_has_one_piece),
    };
    return RUN_TESTS(tests);
}
