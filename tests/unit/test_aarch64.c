/* Any host reads an aarch64 core, recording and binary. */
#include "tests/support/test.h"

static void unpack(void)
{
    run_ok("zstd -qd \"$SOURCE\"/fixtures/aarch64/*.zst --output-dir-flat .");
}

/* Each waits in a leaf, and the return addresses above it are signed. */
static void a_core_shows_its_deadlock(UNUSED void **state)
{
    unpack();
    char *text = run_ok("psample --dump --core bank.core --exe bank");
    assert_contains(text, "Deadlock: 2 threads wait for each other, and 1 more");
    assert_contains(text, "waits for mutex ledger_lock, held by thread 189");
    assert_contains(text, "waits for thread 188 to end");
    assert_matches(text,
                   "pthread_mutex_lock in bank\n +audit at bank.c:40\n +auditor at bank.c:55");
}

static void a_core_without_its_code_is_refused(UNUSED void **state)
{
    unpack();
    struct run run = run_shell("rm bank && psample --dump --core bank.core");
    assert_int_not_equal(run.status, 0);
    assert_contains(run.err, "only a thread's code shows whether it waits");
}

static void a_recording_has_its_waits_and_call_sites(UNUSED void **state)
{
    unpack();
    run_ok("sed \"s|/tmp/bank|$PWD/bank|\" \"$SOURCE\"/fixtures/aarch64/bank.smp >bank.smp");
    assert_matches(run_ok("psample-report --format folded bank.smp"),
                   ";auditor;audit;[_a-z]*pthread_mutex_lock");
    char *text = run_ok("psample-report --format hang bank.smp");
    assert_contains(text, "state S in futex");
    assert_contains(text, "audit at bank.c:40");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_core_shows_its_deadlock),
        TEST(a_core_without_its_code_is_refused),
        TEST(a_recording_has_its_waits_and_call_sites),
    };
    return RUN_TESTS(tests);
}
