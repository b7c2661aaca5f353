/* --no-registers, and the two speeds of a .zst. */
#include "base/array.h"
#include "base/cleanup.h"
#include "base/random.h"
#include "format/compressor.h"
#include "format/lines.h"
#include "tests/support/classic.h"
#include "tests/support/host.h"
#include "tests/support/target.h"

#include <inttypes.h>

static void registers_are_left_out(void **state UNUSED)
{
    struct child *target = target_start("workloads.c", "threads");
    run_ok("psample -p %d -F 500 -s 30 --no-registers -o run.smp.zst && zstd -qd run.smp.zst",
           target->pid);
    const char *text = read_text("run.smp");
    assert_lacks(text, ";r_");
    assert_int_equal(classic_read(text).threads, 3);
    const char *events = run_ok("psample-report --format events run.smp.zst");
    assert_contains(events, "blocked (S) in " HOST_PAUSE);
    assert_contains(events, "three_quarters");
    assert_contains(events, "Registers were left out of the recording");
}

/* The machine, which registers tell by their names, decides what a syscall's number means. */
static void views_do_not_need_registers(void **state UNUSED)
{
    static const char *const views[] = {"summary", "folded", "tree",   "hang",       "hang --json",
                                        "locks",   "stalls", "chrome", "speedscope", "html"};
    run_ok("mkdir all bare; cp $SOURCE/fixtures/aarch64/bank.smp all/run.smp;"
           "sed -E '/^E:/s/(;r_[a-z0-9_]+=[0-9a-f]+)+/;m=aarch64/; 1s/$/ no_registers=1/' "
           "all/run.smp >bare/run.smp");
    assert_contains(read_text("all/run.smp"), ";r_");
    assert_lacks(read_text("bare/run.smp"), ";r_");
    for (size_t i = 0; i < COUNT_OF(views); i++)
        assert_string_equal(run_ok("cd all; psample-report --format %s run.smp", views[i]),
                            run_ok("cd bare; psample-report --format %s run.smp", views[i]));
    assert_lacks(run_ok("psample-report --format events all/run.smp"), "left out of the recording");
}

static void a_zst_is_whole_after_every_write_at_any_pace(void **state UNUSED)
{
    static const size_t sizes[] = {30000, 4000, 4000, 40000, 40000, 40000, 100, 300000, 4000};
    struct compressor *compressor = compressor_create("run.zst");
    CLEANUP(buffer_deinit) struct buffer text = {0};
    CLEANUP_FILE FILE *file = fopen("run.zst", "w");
    require(file);
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t start = text.length;
        while (text.length < start + sizes[i])
            buffer_printf(&text, "E: t=%zu\t%" PRIx64 "\n", text.length, random_below(&seed, 99));
        const struct buffer *packed = compressor_run(compressor, text.data + start,
                                                     text.length - start, i + 1 == COUNT_OF(sizes));
        require(fwrite(packed->data, packed->length, 1, file) == 1 && fflush(file) == 0);
        DESTROY(lines) struct lines *lines = NULL;
        require(!lines_open("run.zst", &lines));
        const char *read;
        size_t size;
        require(!lines_peek(lines, text.length, &read, &size));
        assert_int_equal(size, text.length);
        assert_memory_equal(read, text.data, size);
    }
    compressor_destroy(compressor);
    assert_string_equal(run_ok("zstd -dc run.zst"), buffer_string(&text));
    assert_contains(run_ok("zstd -lv run.zst"), "Zstandard Frames: 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(registers_are_left_out),
                                       TEST(views_do_not_need_registers),
                                       TEST(a_zst_is_whole_after_every_write_at_any_pace)};
    return RUN_TESTS(tests);
}
