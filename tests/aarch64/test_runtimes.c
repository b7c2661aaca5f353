/* Python, Go and Java in an aarch64 guest, which is given what their compilers made. */
#include "tests/support/cores.h"
#include "tests/support/go.h"
#include "tests/support/ladder.h"
#include "tests/support/python.h"
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#define HUNG_PYTHON "python3 $SOURCE/fixtures/corpus/hung_python.py"

static const char java_bin[] = "/usr/lib/jvm/default-java/bin/";

static void python_frames_are_the_interpreters_own(UNUSED void **state)
{
    python_check_stacks("python3");
}

static void python_deadlocks(void **state)
{
    assert_verdict(report_dump(start_hung(HUNG_PYTHON " %s", (const char *)*state)->pid),
                   "deadlock");
}

static void python_names_the_holder_of_the_gil(UNUSED void **state)
{
    struct child *program = child_start(HUNG_PYTHON " gil-sleeps");
    child_expect(program, "ready");
    WAIT_UNTIL(
        strstr(run_ok("psample --dump -p %d", program->pid), "waits for the GIL, held by thread"));
}

static void python_is_sampled(UNUSED void **state)
{
    struct python_profile profile = python_profile("python3", "calls 12", "psample");
    require(folded_count(profile.folded, ";run;left;only_left"));
}

static void goroutines_are_as_in_the_runtimes_dump(UNUSED void **state)
{
    go_check_live(GO_STRIPPED);
}

static void go_waits_are_named(UNUSED void **state)
{
    go_check_waits(GO_STRIPPED);
}

static void go_names_holders_and_leaks(UNUSED void **state)
{
    pid_t pid = start_hung("%s assortment", go_build_cases(GO_STRIPPED))->pid;
    char *text = run_ok("psample --dump -d 3 -p %d", pid);
    assert_matches(text, "^Deadlock: 2 goroutines wait for each other, with 4 more cycles");
    assert_matches(text, "held by goroutine [0-9]+ \\(inferred\\)\n +in main.transfer");
    assert_matches(text, "^Leaked: 7 goroutines can never wake");
}

/* No frame pointer leads back from C, so the callers of running C code are a guess. */
static void go_is_sampled_in_c(UNUSED void **state)
{
    struct child *program = child_start("%s c", go_build_with_c("go_switches.go"));
    child_expect(program, "ready");
    /* One reading that finds the goroutine between two calls ends the guesses of a recording. */
    WAIT_UNTIL(run_ok("psample -d 3 -p %d -o c.smp", program->pid) &&
               folded_count(folded_stacks("c.smp"), ";main.adder;"));
    char *stacks = folded_stacks("c.smp");
    assert_matches(stacks, "^runtime.goexit;main.alternate;main.adder;main.inlinedAdder;"
                           "main._Cfunc_add_up;.*;add_up ");
    assert_lacks(folded_stacks("c.smp | grep main.adder"), "multiply");
    assert_matches(stacks, "^runtime.goexit;main.dozer;main._Cfunc_doze;runtime.cgocall;.*;doze;");
    assert_matches(stacks,
                   "^runtime.goexit;main.caller;.*;runtime.cgocallback;.*;main.calledBack;");
}

/* Before Go 1.21, most of them end where the runtime has left the goroutine's stack. */
static void go_has_the_right_callers_at_every_instruction(UNUSED void **state)
{
    require(ladder_climb_go() > 5);
}

static void java_is_as_in_its_own_dump(UNUSED void **state)
{
    java_check_hangs((struct java){java_bin, "-XX:+UseG1GC"}, true);
}

static void java_is_sampled(UNUSED void **state)
{
    java_check_running_stacks((struct java){java_bin, "-XX:TieredStopAtLevel=1"});
}

/* An emulator takes interrupts only between runs of instructions, so no sample falls within one. */
static void java_has_the_right_callers_at_every_instruction(void **state)
{
    require(ladder_climb_java((struct java){java_bin, *state}) > 95);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(goroutines_are_as_in_the_runtimes_dump),
        HANG_TEST(go_waits_are_named),
        HANG_TEST(go_names_holders_and_leaks),
        HANG_TEST(go_is_sampled_in_c),
        HANG_TEST(go_has_the_right_callers_at_every_instruction),
        HANG_TEST(java_is_as_in_its_own_dump),
        HANG_TEST(java_is_sampled),
        HANG_TEST(python_frames_are_the_interpreters_own),
        HANG_CASE("python_deadlocks on locks", python_deadlocks, "inversion"),
        HANG_CASE("python_deadlocks in asyncio", python_deadlocks, "tasks-inversion"),
        HANG_TEST(python_names_the_holder_of_the_gil),
        HANG_TEST(python_is_sampled),
        HANG_CASE("java_every_instruction of C2", java_has_the_right_callers_at_every_instruction,
                  "-XX:-TieredCompilation"),
        HANG_CASE("java_every_instruction of C1", java_has_the_right_callers_at_every_instruction,
                  "-XX:TieredStopAtLevel=1"),
    };
    return RUN_TESTS(tests);
}
