/* The holders of the C and C++ locks that record none, among threads that only look like holders.
 */
#include "tests/support/aarch64_processor.h"
#include "tests/support/holders.h"

static void c_holders_are_found(void **state)
{
    check_c_holders(*state, kernel_writes_cores());
}

static void cxx_holders_are_found(void **state)
{
    check_cxx_holders(*state, kernel_writes_cores());
}

static void a_static_guard_is_named_and_fires_until_hang(UNUSED void **state)
{
    pid_t pid =
        start_hung("%s slow-guard", fixture_build("../corpus/ownerless.cc", "g++ -O2 -s"))->pid;
    assert_int_equal(run_shell("psample -q --until-hang 0.2 -p %d -o hang.smp", pid).status, 3);
    json_object *waiter = report_thread(
        report_parse(run_ok("psample-report --format hang --json hang.smp")), "waiter");
    assert_string_equal(report_text(waiter, "waits_for.type"), "static guard");
    assert_contains(read_text("hang.smp"), "inferred");
}

#ifdef __aarch64__
static void the_emulator_agrees_with_the_processor(UNUSED void **state)
{
    check_emulator_on_processor(40000);
}
#endif

#define BUILD(function, command) HANG_CASE(#function ": " command, function, command)

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef __aarch64__
        TEST(the_emulator_agrees_with_the_processor),
#endif
        BUILD(c_holders_are_found, "gcc -O2 -s"),
        BUILD(cxx_holders_are_found, "g++ -O2 -s"),
        HANG_TEST(a_static_guard_is_named_and_fires_until_hang),
    };
    return RUN_TESTS(tests);
}
