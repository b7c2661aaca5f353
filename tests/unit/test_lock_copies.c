/* When a running holder's stack may stand for its hold. */
#include "base/clock.h"
#include "sampler/target/lock_copies.h"
#include "sampler/target/snapshot.h"
#include "tests/support/test.h"

enum { FUTEX = 0x10000, HOLDER = 77 };

static size_t read_held_lock(UNUSED const struct target *target, UNUSED uint64_t address, void *out,
                             size_t size)
{
    uint32_t words[LOCK_COPY_WORDS] = {[LOCK_COPY_FUTEX_WORD] = HOLDER};
    memcpy(out, words, size);
    return size;
}

/* The lock names the thread at both looks. The second is now. */
static bool stands_for_hold(int64_t since_first_look, int64_t since_stack)
{
    static const struct target_ops ops = {.read_memory = read_held_lock};
    struct contended_locks locks = {.items = {{.futex = FUTEX}}};
    const struct lock_holder holder = {&locks, &(struct target){.ops = &ops}, HOLDER};
    const struct lock_copies first = {{{.futex = FUTEX}}, 1, clock_monotonic() - since_first_look};
    DESTROY(snapshot) struct snapshot *snapshot = snapshot_create(1, HOLDER, MACHINE_X86_64);
    snapshot->age = since_stack;
    return lock_copies_confirm(&holder, &first, snapshot);
}

static void a_stack_must_be_near_one_of_the_looks(UNUSED void **state)
{
    assert_true(stands_for_hold(10 * NS_PER_MS, 0));
    WAIT_UNTIL(stands_for_hold(10 * NS_PER_MS, 10 * NS_PER_MS)); /* we may be preempted */
    assert_false(stands_for_hold(10 * NS_PER_MS, 5 * NS_PER_MS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(a_stack_must_be_near_one_of_the_looks)};
    return RUN_TESTS(tests);
}
