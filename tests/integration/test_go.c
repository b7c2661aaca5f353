/* Goroutines, with the system's Go. The corpus has the verdicts. */
#include "tests/support/go.h"
#include "tests/support/ladder.h"
#include "tests/support/target.h"

static void live(void **state)
{
    go_check_live(*state);
}

static void core(void **state)
{
    go_check_core(*state);
}

static void waits_are_named(UNUSED void **state)
{
    go_check_waits(GO_STRIPPED);
}

static void switches(void **state)
{
    go_check_switches(*state);
}

static void a_global_lock_has_its_name(UNUSED void **state)
{
    pid_t pid = start_hung("%s global-inversion", go_build_cases(""))->pid;
    char *text = run_ok("psample --dump -p %d", pid);
    assert_contains(text, "waits for Mutex main.ledger, held by goroutine");
    assert_contains(text, "waits for Mutex main.journal, held by goroutine");
}

static void moving_pointers_make_no_leak(UNUSED void **state)
{
    enum { DUMPS = 3 };
    struct child *target = child_start("%s juggle", go_build_cases(GO_STRIPPED));
    child_expect(target, "ready");
    for (int i = 0; i < DUMPS; i++) {
        json_object *report = report_dump(target->pid);
        const char *tasks = report_text(report, "tasks");
        assert_true(count_occurrences(tasks, "main.sleeper") >= 6);
        assert_lacks(tasks, "\"never_wakes\":true");
    }
}

static void an_unknown_layout_gives_a_note(UNUSED void **state)
{
    run_ok("LC_ALL=C sed 's/syscallsp/syscallsq/g' %s >future && chmod +x future",
           go_build_cases(GO_STRIPPED));
    struct run run = run_shell("psample --dump -p %d", start_hung("./future relock")->pid);
    assert_contains(run.out, "its runtime has no `syscallsp` that psample knows");
    assert_lacks(run.out, "goroutine 1");
    assert_contains(run.out, "main.awaitInput at goroutines.go:");
}

static void every_instruction_has_the_right_callers(UNUSED void **state)
{
    require(ladder_climb_go() > 70);
}

static void until_hang_ends(void **state)
{
    pid_t pid = start_hung("%s %s", go_build_cases(GO_STRIPPED), (const char *)*state)->pid;
    assert_int_equal(run_shell("psample --until-hang 0.4 -p %d -o hang.smp", pid).status, 3);
    assert_int_equal(run_shell("psample-report --format hang --check hang.smp").status, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_CASE("as in Go's dump, stripped", live, GO_STRIPPED),
        HANG_CASE("as in Go's dump, linked with C", live, "-ldflags='-s -w -linkmode=external'"),
        HANG_CASE("as in Go's dump, from a core", core, GO_STRIPPED),
        HANG_TEST(waits_are_named),
        HANG_CASE("across switches", switches, ""),
        HANG_CASE("across switches, with stops", switches, "--engine ptrace"),
        HANG_TEST(every_instruction_has_the_right_callers),
        HANG_TEST(a_global_lock_has_its_name),
        HANG_TEST(moving_pointers_make_no_leak),
        HANG_TEST(an_unknown_layout_gives_a_note),
        HANG_CASE("--until-hang on a lock", until_hang_ends, "relock"),
        HANG_CASE("--until-hang on main", until_hang_ends, "missing-done"),
    };
    return RUN_TESTS(tests);
}
