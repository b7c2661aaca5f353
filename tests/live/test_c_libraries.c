/* This machine's C libraries. tests/versions/test_libc_versions.c has the others. */
#include "tests/support/host.h"
#include "tests/support/libc_waits.h"

#include "sampler/inspect/locks/glibc.h"

#include <gnu/libc-version.h>

static struct libc_build build_with(const char *compiler)
{
    /* In a guest, the search for a reader among so many threads runs out of time. */
    const char *glibc =
        test_is_emulated() ? GLIBC_PARTLY_KNOWN "behind-reader " : GLIBC_PARTLY_KNOWN;
    return (struct libc_build){fixture_build("libc_waits.c", compiler),
                               .partly_known =
                                   strstr(compiler, "musl") ? MUSL_PARTLY_KNOWN : glibc};
}

static void every_wait_is_read(void **state)
{
    check_libc_waits(build_with(*state), "held", VIEW_LIVE);
}

static void refused_mutexes_are_found_again(void **state)
{
    check_libc_waits(build_with(*state), "refused", VIEW_LIVE);
}

static void a_newer_glibc_gives_no_holders_and_says_why(UNUSED void **state)
{
    const char *program = build_with("gcc -O1").program;
    copy_with_version(test_format("$(ldd %s | grep -o '/[^ ]*libc.so.6')", program), "libc.so.6",
                      gnu_get_libc_version(), "2.99");
    json_object *report = check_libc_waits(
        (struct libc_build){test_format("env LD_LIBRARY_PATH=. %s", program), .partly_known = "*"},
        "cycles", VIEW_LIVE);
    assert_verdict(report, "blocked");
    assert_string_equal(report_text(report, "certainty"), "suspected");
    assert_matches(report_text(report_thread(report, "recursive"), "waits_for.detail"),
                   "this is glibc 2\\.99, and psample knows up to 2\\.[0-9]+$");
}

static struct libc_code versions_in(const char *bytes, size_t size, const char *prefix)
{
    struct libc_code libc = {.known = true, .library = &glibc_locks};
    libc_read_versions(&libc, (struct cursor){(const uint8_t *)bytes, size, false}, prefix, 2);
    return libc;
}

#define VERSIONS_IN(text, prefix) versions_in(text, sizeof(text) - 1, prefix)

static void versions_are_read_whole_or_not_at_all(UNUSED void **state)
{
    assert_int_equal(VERSIONS_IN("version 2.17, by", "version ").oldest, LIBC_VERSION(2, 17, 0));
    assert_int_equal(VERSIONS_IN("version 2.36.\n", "version ").newest, LIBC_VERSION(2, 36, 0));
    assert_int_equal(VERSIONS_IN("libc-2.11.3.so", "-").newest, LIBC_VERSION(2, 11, 3));
    assert_int_equal(VERSIONS_IN("version 2.4", "version ").newest, 0);
    assert_int_equal(VERSIONS_IN("version 2.99999999999.", "version ").newest, 0);
    assert_int_equal(VERSIONS_IN("\0"
                                 "2.5%\0"
                                 "12.17\0"
                                 "2.\0"
                                 "2.17.x\0",
                                 "")
                         .newest,
                     0);
    /* A static program may have such a string of its own. */
    struct libc_code two = VERSIONS_IN("\0"
                                       "2.36\0"
                                       "2.10\0",
                                       "");
    assert_int_equal(two.oldest, LIBC_VERSION(2, 10, 0));
    assert_int_equal(two.newest, LIBC_VERSION(2, 36, 0));
    struct libc_code snapshot = VERSIONS_IN("version 2.43.9000.\n", "version ");
    assert_int_equal(snapshot.newest, LIBC_VERSION(2, 43, 9000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_CASE("every wait is read with glibc", every_wait_is_read, "gcc -O1"),
        HANG_CASE("every wait is read with musl", every_wait_is_read, "musl-gcc -O1"),
        HANG_CASE("refused mutexes on i386", refused_mutexes_are_found_again, "gcc -m32 -O1"),
        HANG_CASE("refused mutexes with musl", refused_mutexes_are_found_again, "musl-gcc -O1"),
        HANG_TEST(a_newer_glibc_gives_no_holders_and_says_why),
        TEST(versions_are_read_whole_or_not_at_all),
    };
    return RUN_TESTS(tests);
}
