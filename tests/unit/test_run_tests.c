/* scripts/run-tests, which decides whether all the other tests have passed. */
#include "tests/support/test.h"

#include "base/array.h"

#define PASSES "[ RUN      ] first\n[       OK ] first\n"
#define SKIPS "[ RUN      ] second case\nskipped: no right\n[  SKIPPED ] second case\n"
#define LISTED "test_sample: second case: no right\n"

static struct run run_on(const char *log, int status, const char *environment)
{
    write_text("output", log);
    write_text("test_sample", test_format("#!/bin/sh\ncat output\nexit %d\n", status));
    return run_shell("chmod +x test_sample && TEST_FILTER= %s %s 1 ./test_sample", environment,
                     source_path("scripts/run-tests"));
}

static void a_skip_is_listed_and_passes(void **summary)
{
    struct run run = run_on(
        test_format(PASSES SKIPS "[  SKIPPED ] %s\n[  SKIPPED ] second case\n", (char *)*summary),
        0, "");
    assert_int_equal(run.status, 0);
    assert_contains(run.out, "\nskip  " LISTED "1 passed, 0 failed, 1 skipped\n");
}

static void only_a_declared_skip_passes_in_ci(UNUSED void **state)
{
    const char *strict = "EXPECTED_SKIPS=expected";
    assert_int_equal(run_on(PASSES, 0, strict).status, 1);

    write_text("expected", "# a comment\n" LISTED);
    assert_int_equal(run_on(PASSES SKIPS, 0, strict).status, 0);
    assert_int_equal(run_on(PASSES, 0, strict).status, 0);

    static const char *const others[] = {"", "test_sample: second case: another reason\n",
                                         "test_sample: first: no right\n",
                                         "test_other: second case: no right\n"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        write_text("expected", others[i]);
        struct run run = run_on(PASSES SKIPS, 0, strict);
        assert_int_equal(run.status, 1);
        assert_contains(run.out, "FAIL  not in expected: " LISTED);
    }
}

static void every_kind_of_failure_fails(UNUSED void **state)
{
    static const struct {
        const char *log;
        int status;
    } failures[] = {
        {PASSES "[ RUN      ] second\n[  FAILED  ] second\n", 1},
        {PASSES "[ RUN      ] calls_exit\n", 0},
        {PASSES "a leak, and no newline", 23},
        {"", 0},
    };
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        struct run run = run_on(failures[i].log, failures[i].status, "");
        assert_int_equal(run.status, 1);
        assert_contains(run.out, " passed, 1 failed, 0 skipped\n");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("cmocka 1.1.5", a_skip_is_listed_and_passes, "1 test(s), listed below:"),
        TEST_CASE("cmocka 1.1.7", a_skip_is_listed_and_passes, "tests: 1 test(s), listed below:"),
        TEST(only_a_declared_skip_passes_in_ci),
        TEST(every_kind_of_failure_fails),
    };
    return RUN_TESTS(tests);
}
