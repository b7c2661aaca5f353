/* The target's debug information chooses the file that a dump quotes from. */
#include "tests/support/hang_report.h"

/* Through /proc/self/cwd, one build of the fixture names a file in the folder of any test. */
static char *dump_of_program_claiming(const char *file)
{
    char *program = fixture_build(
        "claimed_source.c", test_format("gcc -g -pthread -DCLAIMED='\"/proc/self/cwd/%s\"'", file));
    struct child *target = start_hung("%s", program);
    char *dump = run_ok("psample --dump -o hung.smp -p %d", target->pid);
    child_kill(target);
    assert_contains(dump, test_format("in main at %s:2\n", file));
    return dump;
}

static void a_source_file_is_quoted(UNUSED void **state)
{
    write_text("real.c", "first\r\n\t second\tline\r\n");
    assert_contains(dump_of_program_claiming("real.c"), " 2 | second line\n");
    assert_lacks(run_ok("psample-report --format hang --no-source hung.smp"), "second line");
    assert_contains(run_ok("mkdir moved; mv real.c moved; psample-report --format hang "
                           "--source-map /proc/self/cwd=moved hung.smp"),
                    " 2 | second line\n");
}

static void other_files_are_not(UNUSED void **state)
{
    write_text("shadow", "first\nSECRET\n");
    run_ok("ln -s shadow link.c");
    assert_lacks(dump_of_program_claiming("shadow"), "SECRET");
    assert_lacks(run_ok("psample-report --format hang hung.smp"), "SECRET");
    assert_lacks(run_ok("psample-report --format html hung.smp"), "SECRET");
    assert_lacks(dump_of_program_claiming("link.c"), "SECRET");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(a_source_file_is_quoted),
        HANG_TEST(other_files_are_not),
    };
    return RUN_TESTS(tests);
}
