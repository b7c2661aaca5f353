#include "base/random.h"
#include "sampler/record/output/output.h"
#include "sampler/record/output/rotation.h"
#include "tests/support/reread.h"
#include "tests/support/test.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

static const atomic_bool patient = false, impatient = true;

static void expect_success(struct error *error)
{
    if (error)
        test_fail("%s", error->message);
}

static void expect_error(struct error *error, const char *part)
{
    require(error);
    const char *message = test_format("%s", error->message);
    error_destroy(error);
    assert_contains(message, part);
}

static struct output *create(const struct settings *settings)
{
    struct output *output = NULL;
    expect_success(output_create(settings, &impatient, &output));
    return output;
}

static void put(struct output *output, const char *text)
{
    expect_success(output_write(output, text, strlen(text)));
}

static void an_old_file_is_intact_until_the_first_write(void **state UNUSED)
{
    struct settings settings = {.output.path = "run.smp"};
    output_destroy(create(&settings));
    assert_string_equal(run_ok("ls"), "");
    run_ok("echo old and long >run.smp; chmod 644 run.smp");
    DESTROY(output) struct output *output = create(&settings);
    assert_string_equal(read_text("run.smp"), "old and long\n");
    put(output, "# new\n");
    assert_string_equal(run_ok("cat run.smp; stat -c %%a run.smp"), "# new\n600\n");
}

static void a_bad_path_fails_at_the_start(void **state UNUSED)
{
    struct output *output;
    expect_error(output_create(&(struct settings){.output.path = "no/run.smp"}, &patient, &output),
                 "cannot write no/run.smp: No such file");
    run_ok("mkdir folder; mkfifo fifo");
    expect_error(output_create(&(struct settings){.output.path = "folder"}, &patient, &output),
                 "Is a directory");
    expect_error(output_create(&(struct settings){.output.path = "fifo"}, &impatient, &output),
                 "nothing reads from that FIFO");
}

static void other_users_links_and_files_are_refused(void **state UNUSED)
{
    test_needs_root();
    run_ok("chmod 1777 .; echo kept >victim; ln -s victim link; mkfifo fifo; chown -h 12345 link "
           "fifo");
    struct output *output;
    expect_error(output_create(&(struct settings){.output.path = "link"}, &impatient, &output),
                 "another user's link");
    expect_error(output_create(&(struct settings){.output.path = "fifo"}, &impatient, &output),
                 "another user's file");
    assert_string_equal(read_text("victim"), "kept\n");
}

static void a_full_disk_is_an_error(void **state UNUSED)
{
    struct settings settings = {.output.path = "/dev/full"};
    DESTROY(output) struct output *output = create(&settings);
    expect_error(output_write(output, "#\n", 2), "cannot write /dev/full: No space left");
}

static void stalled_and_closed_pipes_are_errors(void **state UNUSED)
{
    enum { MORE_THAN_A_PIPE = 4 << 20 };
    require(mkfifo("fifo", 0600) == 0);
    int reader = open("fifo", O_RDONLY | O_NONBLOCK);
    struct settings settings = {.output.path = "fifo"};
    DESTROY(output) struct output *output = create(&settings);
    expect_error(output_write(output, test_own(mem_zalloc(1, MORE_THAN_A_PIPE)), MORE_THAN_A_PIPE),
                 "its reader has stopped reading");
    close(reader);
    expect_error(output_write(output, "#\n", 2), "its reader has gone");
}

static void the_copy_is_plain_and_may_quit(void **state UNUSED)
{
    int ends[2];
    char got[8] = "";
    require(pipe(ends) == 0);
    struct settings settings = {.output.path = "run.smp.gz"};
    DESTROY(output) struct output *output = create(&settings);
    output_add_copy(output, ends[1]);
    put(output, "# 1\n");
    require(read(ends[0], got, sizeof got - 1) > 0);
    assert_string_equal(got, "# 1\n");
    close(ends[0]);
    put(output, "# 2\n");
    expect_success(output_finish(output));
    assert_string_equal(run_ok("gzip -dc run.smp.gz"), "# 1\n# 2\n");
}

static void compressed_files_are_readable_after_every_write(void **state)
{
    const char *tool = *state, *path = strcmp(tool, "gzip") == 0 ? "run.smp.gz" : "run.smp.zst";
    struct settings settings = {.output.path = path};
    DESTROY(output) struct output *output = create(&settings);
    CLEANUP(buffer_deinit) struct buffer all = {0};
    uint64_t seed = 1;
    for (size_t line_count = 1; line_count <= 100000; line_count *= 10) {
        size_t start = all.length;
        for (size_t i = 0; i < line_count; i++)
            buffer_printf(&all, "#: wake tid=%d\n", 1 + (int)random_below(&seed, 1 << 30));
        put(output, buffer_string(&all) + start);
        struct reread read = reread_file(path);
        require(strcmp(read.text, all.data) == 0);
        assert_contains(read.warning, "cut short");
    }
    expect_success(output_finish(output));
    assert_string_equal(reread_file(path).warning, "");
    require(strcmp(run_ok("%s -dc %s", tool, path), all.data) == 0);
}

static void rotated_files_are_named_by_time(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"run.smp", "run.20110313T070640.012Z.smp"},
        {"a.d/run.smp.zst", "a.d/run.20110313T070640.012Z.smp.zst"},
        {"a.d/run", "a.d/run.20110313T070640.012Z"},
        {".run.gz", ".run.20110313T070640.012Z.gz"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(test_own(rotation_path(cases[i][0], 1300000000012345678)), cases[i][1]);
}

static void rotation_keeps_the_newest_and_touches_nothing_else(void **state UNUSED)
{
    run_ok("mkdir d; cd d; touch run.20010101T000000.000Z.smp.gz run.smp.gz "
           "run.20010101T000000.000Z.smp other.20010101T000000.000Z.smp.gz");
    struct settings settings = {.output = {.path = "d/run.smp.gz", .rotate = 1, .keep = 3}};
    DESTROY(output) struct output *output = create(&settings);
    for (int i = 0; i < 6; i++) {
        put(output, test_format("# %d\n", i));
        assert_matches(output_path(output), "^d/run\\.[0-9T]{15}\\.[0-9]{3}Z\\.smp\\.gz$");
        expect_success(output_next_segment(output));
    }
    expect_success(output_finish(output));
    assert_string_equal(run_ok("gzip -dc d/run.2*.gz; ls d | wc -l"), "# 3\n# 4\n# 5\n6\n");
}

static void until_hang_writes_the_last_minute_or_nothing(void **state UNUSED)
{
    struct settings settings = {.output.path = "run.smp", .hang.until_hang = NS_PER_SECOND};
    int64_t segments_in_a_minute = 60 * NS_PER_SECOND / output_segment_length(&settings);
    assert_int_equal(segments_in_a_minute, 4);
    for (int hangs = 0; hangs < 2; hangs++) {
        DESTROY(output) struct output *output = create(&settings);
        for (int i = 0; i < 9; i++) {
            expect_success(output_next_segment(output));
            put(output, test_format("# %d\n", i));
        }
        assert_null(output_path(output));
        if (hangs)
            output_keep(output);
        put(output, "# end\n");
        expect_success(output_finish(output));
        assert_string_equal(run_ok("ls"), hangs ? "run.smp\n" : "");
    }
    assert_string_equal(read_text("run.smp"), "# 4\n# 5\n# 6\n# 7\n# 8\n# end\n");
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        TEST(an_old_file_is_intact_until_the_first_write),
        TEST(a_bad_path_fails_at_the_start),
        TEST(other_users_links_and_files_are_refused),
        TEST(a_full_disk_is_an_error),
        TEST(stalled_and_closed_pipes_are_errors),
        TEST(the_copy_is_plain_and_may_quit),
        TEST_CASE("gzip", compressed_files_are_readable_after_every_write, "gzip"),
        TEST_CASE("zstd", compressed_files_are_readable_after_every_write, "zstd"),
        TEST(rotated_files_are_named_by_time),
        TEST(rotation_keeps_the_newest_and_touches_nothing_else),
        TEST(until_hang_writes_the_last_minute_or_nothing),
    };
    return RUN_TESTS(tests);
}
