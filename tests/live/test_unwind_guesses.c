/* psample on code with no unwind rules, in a frame that is full of stale return addresses. */
#include "tests/support/host.h"
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#define RIGHT "^_start;[^;]+;[^;]+;main;caller;kernel [0-9]+$"
#define UNKNOWN "^\\[incomplete: no-rules\\];kernel [0-9]+$"

/* Leaves run.smp. */
static void require_only_stack(const char *compiler, const char *arguments, const char *pattern)
{
    struct child *target = child_start("%s %s", fixture_build("no_rules.c", compiler), arguments);
    child_expect(target, "ready");
    WAIT_UNTIL(run_ok("psample -q -p %d --engine ptrace -F 500 -s 4 -o run.smp", target->pid) &&
               tally_stacks("run.smp").running);
    child_kill(target);
    char *stacks = run_ok("psample-report --format folded run.smp | grep kernel");
    assert_matches(test_format("%s(%s)", stacks, arguments), pattern);
    assert_int_equal(count_occurrences(stacks, "\n"), 1);
}

static void calls_that_have_returned_are_passed_over(void **state)
{
    static const char *const cases[] = {"direct direct",  "tail direct",     "pointer direct",
                                        "direct pointer", "pointer pointer", "direct itself"};
    /* gcc's frame records are at the bottom of aarch64's frames, where the old ones survive whole.
     */
    bool has_rivals = HOST_IS_AARCH64 && !strstr(*state, "-DLEAF");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        require_only_stack(*state, cases[i],
                           has_rivals && !strstr(cases[i], " direct") ? UNKNOWN : RIGHT);
}

static void two_stacks_that_are_as_good_give_none(void **state)
{
    require_only_stack(*state, "direct itself one-site", UNKNOWN);
    require_only_stack(*state, "pointer pointer one-site", UNKNOWN);
}

static void the_frame_pointer_skips_no_caller(UNUSED void **state)
{
    require_only_stack("gcc -O0", "direct direct one-site", RIGHT);
}

static void a_guessed_stack_does_not_count_as_whole(UNUSED void **state)
{
    require_only_stack("gcc -O2", "direct direct", RIGHT);
    assert_matches(read_text("run.smp"), "^#: totals .* samples=[1-9]");
    assert_int_equal(run_shell("grep '^#: totals .* whole=[1-9]' run.smp").status, 1);
    assert_matches(run_ok("psample-report run.smp"), "; 0.0% whole stacks, [1-9][0-9.]+% guessed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("returned calls", calls_that_have_returned_are_passed_over, "gcc -O2"),
        TEST_CASE("returned calls, with frame pointers", calls_that_have_returned_are_passed_over,
                  "gcc -O0"),
        TEST_CASE("two stacks", two_stacks_that_are_as_good_give_none, "gcc -O2"),
        TEST_CASE("two stacks, with frame pointers", two_stacks_that_are_as_good_give_none,
                  "gcc -O0"),
#ifdef __aarch64__
        TEST_CASE("returned calls, in a leaf", calls_that_have_returned_are_passed_over,
                  "gcc -O2 -DLEAF"),
#endif
        TEST(the_frame_pointer_skips_no_caller),
        TEST(a_guessed_stack_does_not_count_as_whole),
    };
    return RUN_TESTS(tests);
}
