/* The unwinders alone, on snapshots of 1,000 blocked threads: from cold, as --dump does, and warm.
 */
#include "sampler/target/live/thread.h"
#include "tests/support/bench.h"
#include "tests/support/unwinding.h"

enum { THREADS = 1000, REPEATS = 5 };

struct timing {
    int64_t cold, warm;
    size_t frames;
};

static int64_t unwind_all(struct unwind_rig *rig, enum unwinder_kind kind,
                          struct snapshot **snapshots, size_t *frames)
{
    *frames = 0;
    int64_t start = clock_monotonic();
    for (size_t i = 0; i < THREADS; i++) {
        struct call_stack stack = unwind_rig_run(rig, kind, snapshots[i]).stack;
        require(stack.end == STACK_WHOLE);
        *frames += stack.frame_count;
    }
    return clock_monotonic() - start;
}

static int compare_timings(const void *left, const void *right)
{
    return COMPARE(((const struct timing *)left)->cold, ((const struct timing *)right)->cold);
}

static struct timing measure(pid_t pid, enum unwinder_kind kind, struct snapshot **snapshots)
{
    struct timing timings[REPEATS];
    for (struct timing *timing = timings; timing < timings + REPEATS; timing++) {
        CLEANUP(unwind_rig_deinit) struct unwind_rig rig;
        unwind_rig_init(&rig, pid, NULL);
        timing->cold = unwind_all(&rig, kind, snapshots, &timing->frames);
        timing->warm = unwind_all(&rig, kind, snapshots, &timing->frames);
    }
    qsort(timings, REPEATS, sizeof timings[0], compare_timings);
    return timings[REPEATS / 2];
}

static void blocked_threads(void **state)
{
    struct child *target = child_start("%s crowd block", fixture_build("stack_shapes.c", *state));
    for (size_t i = 0; i < THREADS; i++)
        child_expect(target, "ready");
    CLEANUP(unwind_rig_deinit) struct unwind_rig rig;
    unwind_rig_init(&rig, target->pid, NULL);
    CLEANUP_ARRAY struct id_array tids = {0};
    require(target_list_threads(rig.process, &tids) && tids.count == THREADS);
    struct snapshot *snapshots[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        snapshots[i] = unwind_rig_blocked(&rig, tids.items[i]);

    struct timing cfi = measure(target->pid, UNWINDER_CFI, snapshots);
    struct timing libunwind = measure(target->pid, UNWINDER_LIBUNWIND, snapshots);
    assert_int_equal(cfi.frames, libunwind.frames);
    bench_at_most("cfi, 1,000 threads from cold", seconds(cfi.cold) * 1000, 5, "ms");
    bench_figure("libunwind, 1,000 threads from cold", seconds(libunwind.cold) * 1000, "ms");
    bench_figure("cfi, a frame", (double)cfi.warm / (double)cfi.frames, "ns");
    bench_figure("libunwind, a frame", (double)libunwind.warm / (double)libunwind.frames, "ns");
    for (size_t i = 0; i < THREADS; i++)
        snapshot_destroy(snapshots[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("built with -O2", blocked_threads, "gcc -O2"),
        TEST_CASE("built with -O0, so the frame pointer is recovered", blocked_threads, "gcc -O0"),
    };
    return RUN_TESTS(tests);
}
