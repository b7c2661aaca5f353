#include "base/file.h"
#include "base/intern.h"
#include "base/number.h"
#include "base/options.h"
#include "base/text.h"
#include "tests/support/test.h"

#include <fcntl.h>

static void numbers_are_checked(void **state UNUSED)
{
    int64_t value;
    uint64_t address;
    assert_true(parse_integer("-9223372036854775808", INT64_MIN, 0, &value) && value == INT64_MIN);
    assert_false(parse_integer("9223372036854775808", INT64_MIN, INT64_MAX, &value));
    assert_false(parse_integer("12x", 0, 100, &value));
    assert_false(parse_integer("", 0, 100, &value));
    assert_true(parse_hex("0xFFffffffffffffff", &address) && address == UINT64_MAX);
    assert_false(parse_hex("10000000000000000", &address));
    assert_true(parse_seconds("1300000000.000123", &value) && value == 1300000000000123000);
    assert_false(parse_seconds("99999999999", &value));
}

static void durations_take_units(void **state UNUSED)
{
    int64_t value;
    assert_true(!option_duration("200ms", &value) && value == 200 * NS_PER_MS);
    assert_true(!option_duration("1.5m", &value) && value == 90 * NS_PER_SECOND);
    DESTROY(error) struct error *error = option_duration("0", &value);
    require(error && error->exit_status == EXIT_USAGE);
}

static void interned_ids_are_dense_and_stable(void **state UNUSED)
{
    CLEANUP(interner_deinit) struct interner interner = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t key = 0; key < 10000; key++) {
            bool added;
            assert_int_equal(intern(&interner, &key, sizeof key, &added), key);
            assert_int_equal(added, pass == 0);
        }
    }
    assert_int_equal(intern_find(&interner, "absent", 6), INTERN_NONE);
}

static void hostile_text_becomes_printable(void **state UNUSED)
{
    assert_string_equal(test_own(text_printable("a\033[2J\n\xc2\x9b\xff caf\xc3\xa9")),
                        "a\\x1b[2J\\x0a\\xc2\\x9b\\xff caf\xc3\xa9");
}

static void only_regular_files_inside_the_root_are_opened(void **state UNUSED)
{
    run_ok("mkdir -p root/etc && echo inner >root/etc/passwd && mkfifo root/fifo &&"
           " ln -s /etc/passwd root/absolute && ln -s ../../../../etc/passwd root/relative");
    CLEANUP_FD int root = open("root", O_PATH);
    const char *const links[] = {"/absolute", "/relative", "/../../etc/passwd"};
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        CLEANUP_FD int fd = file_open_in_root(root, links[i]);
        assert_string_equal(read_text(test_format("/proc/self/fd/%d", fd)), "inner\n");
    }
    assert_int_equal(file_open_in_root(root, "/fifo"), -1);
    assert_int_equal(file_open_regular(AT_FDCWD, "/dev/zero"), -1);
}

static void output_avoids_another_users_link(void **state UNUSED)
{
    test_needs_root();
    run_ok("echo kept >precious && ln -s precious theirs && chown -h 65534 theirs &&"
           " ln -s . folder && chown -h 65534 folder && ln -s precious ours");
    CLEANUP_FD int fd = -1;
    DESTROY(error) struct error *at_end = file_create("theirs", 0600, &fd);
    DESTROY(error) struct error *on_the_way = file_create("folder/precious", 0600, &fd);
    require(at_end && on_the_way);
    assert_contains(at_end->message, "another user's link");
    assert_string_equal(read_text("precious"), "kept\n");
    assert_null(file_create("ours", 0600, &fd));
    assert_string_equal(run_ok("stat -c '%%a %%s' precious"), "600 0\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(numbers_are_checked),
        TEST(durations_take_units),
        TEST(interned_ids_are_dense_and_stable),
        TEST(hostile_text_becomes_printable),
        TEST(only_regular_files_inside_the_root_are_opened),
        TEST(output_avoids_another_users_link),
    };
    return RUN_TESTS(tests);
}
