#include "report/import/ctf/library.h"
#include "tests/support/imported.h"

#include <unistd.h>

static char *fixture(const char *name)
{
#ifndef HAVE_BABELTRACE
    test_skip("built without libbabeltrace2");
#endif
    return source_path(test_format("fixtures/ctf/%s", name));
}

static void threads_come_from_contexts(void **state UNUSED)
{
    char *text = imported(fixture("contexts"), NULL);
    assert_contains(text, "\n10/10 clone(clone_flags=18874385) = 20 @0 +4\n");
    assert_contains(text, "\n20/20 clone() = 0 @2 +? under-way\n");
    assert_contains(text, "\n20 exec /usr/bin/app\n");
    assert_contains(text, "\n20/21 read(fd=3, count=64) = 64 @40 +25\n");
    assert_contains(text, "\n20/20 open(filename=\"/etc/missing\", flags=0) = -1 ENOENT (No such "
                          "file or directory) @42 +3\n");
    assert_contains(text, "\n22/22 write(fd=1, count=5) = 5 @84 +2\n");
    assert_contains(text, "\n20/21 read(fd=3, count=64) = ? @70 +30 unfinished\n20/21 exit\n");
    assert_contains(text, "\n21/21 named other\n21/21 close(fd=0)");
    assert_lacks(text, "\nnote ");
}

static void exec_keeps_the_tree_by_contexts(void **state UNUSED)
{
    char *text = imported(fixture("contexts"), "app");
    assert_int_equal(count_occurrences(text, " execve("), 1);
    assert_contains(text, "\n20/21 read(");
    assert_contains(text, "\n22/22 write(");
    assert_lacks(text, "\n10/");
    assert_lacks(text, " close(");
}

static void threads_come_from_the_scheduler(void **state UNUSED)
{
    char *text = imported(fixture("scheduler"), NULL);
    assert_contains(text, "\n30 parent 1\n30/31 named io\n30/31 write(fd=1, count=2) = 2 @0 +2\n");
    assert_contains(text, "\n30/31 read(fd=0, count=8) = 8 @4 +40\n");
    assert_contains(text, "\n20/20 spawn 20/21\n");
    assert_contains(text, "\n20/21 signal SIGUSR1 {sig=10, code=0} @60\n");
    assert_contains(text,
                    "\n20/20 named next\n20/20 execve(filename=\"/usr/bin/next\") = 0 @62 +6\n");
    assert_contains(text, "\n20/20 close(fd=0)");
    assert_int_equal(count_occurrences(text, " exec /"), 2);
    assert_lacks(text, "\nnote ");
}

static void exec_keeps_the_tree_by_the_scheduler(void **state UNUSED)
{
    char *text = imported(fixture("scheduler"), "app");
    assert_int_equal(count_occurrences(text, " execve("), 2);
    assert_contains(text, "\n20/20 exit_group(");
    assert_lacks(text, "\n30/");
    assert_lacks(text, " close(");
}

static void old_names(void **state UNUSED)
{
    char *text = imported(fixture("old-names"), NULL);
    assert_contains(text, "\n10/10 unknown() = 1 @2 +? under-way\n");
    assert_contains(text, "\n10/10 open(filename=\"/etc/passwd\", flags=0) = 3 @10 +7\n");
    assert_contains(text, "\n10/10 read(fd=3, count=10) = -1 EAGAIN (");
    assert_contains(text, "\n10/11 clone() = 0 @38 +? under-way\n10/11 exit(error_code=0) = ?");
}

static void nothing_is_paired_across_lost_events(void **state UNUSED)
{
    char *text = imported(fixture("lost"), NULL);
    assert_contains(
        text, "\n10/10 read(fd=3) = ? @10 +0 unfinished\n10/10 read() = 9 @40 +? under-way\n");
    assert_contains(text,
                    "\n10/11 read(fd=4) = ? @4 +0 unfinished\n10/11 read() = 9 @42 +? under-way\n");
    assert_int_equal(count_occurrences(text, " write(fd=1) = 1 "), 3);
    assert_matches(text, "^note lost-events 7 .*lost 7 events");
}

static void a_lost_packet_may_have_held_a_switch(void **state UNUSED)
{
    char *text = imported(fixture("skipped"), NULL);
    assert_contains(text, "\n11/11 read() = 9 @40 +? under-way\n11/11 write(fd=1) = 1 @50 +2\n");
    assert_matches(text, "^10/10 read\\(fd=3\\) = \\? @10 .* unfinished$");
    assert_contains(text, "lost 2 packets");
}

static void what_is_missing_is_said(void **state UNUSED)
{
    assert_matches(imported(fixture("no-syscalls"), NULL), "^note no-syscalls .*no syscall events");
    char *text = imported(fixture("no-threads"), NULL);
    assert_contains(text,
                    "\n0/0 read(fd=3) = ? @0 +? unfinished\n0/0 read() = 1 @10 +? under-way\n");
    assert_matches(text, "^note unknown-threads 2 .*add-context");
}

static void folders_are_searched_in_order(void **state UNUSED)
{
    run_ok("mkdir -p all/b/deep all/empty && cp -r %s all/b/deep/kernel && ln -s %s all/a && "
           "ln -s .. all/b/loop && mkfifo all/empty/metadata",
           fixture("old-names"), fixture("lost"));
    char *text = imported("all/", NULL);
    assert_int_equal(count_occurrences(text, "\nheader "), 2);
    require(strstr(text, "\nheader all/a\n") == text);
    assert_contains(text, "\nheader all/b/deep/kernel\n");
    assert_string_equal(imported("all/a/metadata", NULL), imported("all/a", NULL));
}

static void damage_is_an_error_that_names_the_trace(void **state UNUSED)
{
    static const char *const damages[] = {
        "echo nonsense >metadata", "truncate -s 500 metadata", "truncate -s 300 channel_0",
        "printf xxxx | dd of=channel_0 conv=notrunc bs=1 seek=20", "truncate -s +800 channel_0"};
    for (size_t i = 0; i < sizeof damages / sizeof *damages; i++) {
        run_ok("rm -rf bad && cp -r %s bad && cd bad && %s", fixture("contexts"), damages[i]);
        assert_matches(imported("bad", NULL), "^error bad: .*damaged");
    }
}

/* libbabeltrace2 2.0 checks the magic number, and 2.1 does not. */
static void a_wrong_magic_number_changes_no_result(void **state UNUSED)
{
    run_ok("cp -r %s trace", fixture("contexts"));
    char *sound = imported("trace", NULL);
    run_ok("printf xxxx | dd of=trace/channel_0 conv=notrunc");
    char *text = imported("trace", NULL);
    if (strcmp(text, sound) != 0)
        assert_matches(text, "^error trace: .*damaged");
}

/* The library reuses its events, and 2.0 leaves the old text in a string that is now empty. */
static void an_empty_string_is_empty(void **state UNUSED)
{
    fixture("");
    run_ok("mkdir trace && cd trace && for name in first ''; do "
           "for i in $(seq 100); do printf '%%s\\0' $name; done; done >stream");
    write_text("trace/metadata",
               "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; }; stream {};\n"
               "event { name = syscall_entry_open; fields := struct { string filename; }; };\n");
    char *text = imported("trace", NULL);
    assert_int_equal(count_occurrences(text, "open(filename=\"first\")"), 100);
    assert_int_equal(count_occurrences(text, "open(filename=\"\")"), 100);
}

static char *public_trace(const char *name)
{
    fixture(name);
    char *path = source_path(test_format("../shared/data/ctf/%s.tar.xz", name));
    if (access(path, R_OK) != 0)
        test_skip("the public traces are not in ../shared/data");
    run_ok("tar xf %s", path);
    return imported(name, NULL);
}

/* The calls whose entry was seen, of one name or of any. */
static size_t entries(const char *text, const char *name)
{
    write_text("records", text);
    return strtoul(run_ok("grep -v ' under-way$' records | grep -cE '^[0-9]+/[0-9]+ %s\\('", name),
                   NULL, 10);
}

static void public_trace_with_many_threads(void **state UNUSED)
{
    char *text = public_trace("many-threads");
    assert_int_equal(entries(text, "[a-z0-9_]+"), 78085);
    assert_int_equal(entries(text, "open"), 8192);
    assert_int_equal(entries(text, "write"), 8164);
    assert_int_equal(entries(text, "clone"), 8003);
    assert_contains(text, "\n2673/2673 spawn 2673/2674\n");
}

static void public_trace_with_old_names(void **state UNUSED)
{
    char *text = public_trace("bug446190");
    assert_int_equal(entries(text, "[a-z0-9_]+"), 1817);
    assert_int_equal(entries(text, "ioctl"), 340);
    assert_int_equal(entries(text, "splice"), 182);
    text = imported("bug446190", "ls");
    require(count_occurrences(text, ") = ") > 0);
    assert_int_equal(count_occurrences(text, ") = "), count_occurrences(text, "\n525/525 ") -
                                                          count_occurrences(text, " named ") - 1);
}

static void public_trace_without_syscalls(void **state UNUSED)
{
    char *text = public_trace("no-syscalls");
    assert_contains(text, "\nnote no-syscalls ");
    assert_contains(text, "\nnote lost-events 728 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(threads_come_from_contexts),
        TEST(exec_keeps_the_tree_by_contexts),
        TEST(threads_come_from_the_scheduler),
        TEST(exec_keeps_the_tree_by_the_scheduler),
        TEST(old_names),
        TEST(nothing_is_paired_across_lost_events),
        TEST(a_lost_packet_may_have_held_a_switch),
        TEST(what_is_missing_is_said),
        TEST(folders_are_searched_in_order),
        TEST(damage_is_an_error_that_names_the_trace),
        TEST(a_wrong_magic_number_changes_no_result),
        TEST(an_empty_string_is_empty),
        TEST(public_trace_with_many_threads),
        TEST(public_trace_with_old_names),
        TEST(public_trace_without_syscalls),
    };
    return RUN_TESTS(tests);
}
