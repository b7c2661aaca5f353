#include "tests/support/perf.h"
#include "tests/support/soak.h"
#include "tests/support/target.h"

static void the_footprint_stays_flat(void **state)
{
    const char *options = *state;
    if (!strstr(options, "ptrace"))
        test_needs_perf();
    struct soak soak = soak_run(options, 8);
    print_message("%zu to %zu KiB, %zu to %zu descriptors, %zu to %zu mappings\n",
                  soak.early.memory, soak.late.memory, soak.early.descriptors,
                  soak.late.descriptors, soak.early.mappings, soak.late.mappings);
    /* 400 cycles lie between the two, so a leak of one thing in each shows. */
    assert_in_range(soak.late.memory, 1, soak.early.memory + 8192);
    assert_in_range(soak.late.descriptors, 1, soak.early.descriptors + 200);
    assert_in_range(soak.late.mappings, 1, soak.early.mappings + 200);
    assert_string_equal(run_ok("ls run.* | wc -l"), "3\n");
    assert_contains(run_ok("psample-report --format folded run.*"), "main");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("ptrace", the_footprint_stays_flat, "--engine ptrace -F 500"),
        TEST_CASE("perf", the_footprint_stays_flat, "--engine perf -F 500"),
        TEST_CASE("event", the_footprint_stays_flat, "-e cpu-clock -F 500"),
    };
    return RUN_TESTS(tests);
}
