#include "tests/support/test.h"

#include "base/array.h"
#include "base/file.h"
#include "tests/support/children.h"

#include <fcntl.h>
#include <regex.h>
#include <signal.h>
#include <sys/stat.h>

static ARRAY(void *) owned;
static ARRAY(const char *) deferred;
static char *scratch;

void *test_own(void *memory)
{
    ARRAY_PUSH(&owned, memory);
    return memory;
}

char *test_format(const char *format, ...)
{
    return TEST_FORMAT_ARGUMENTS(format);
}

void test_defer(const char *format, ...)
{
    ARRAY_PUSH(&deferred, TEST_FORMAT_ARGUMENTS(format));
}

void test_fail(const char *format, ...)
{
    fprintf(stderr, "%s\n", TEST_FORMAT_ARGUMENTS(format));
    fail();
    abort();
}

void test_skip(const char *why)
{
    print_message("skipped: %s\n", why);
    skip();
    abort();
}

void test_needs_root(void)
{
    if (geteuid() != 0)
        test_skip("this test needs root");
}

void test_apply_filter(void)
{
    if (getenv("TEST_FILTER"))
        cmocka_set_test_filter(getenv("TEST_FILTER"));
}

/* A test program is BUILD/tests/KIND/NAME, and is started from the top of the source tree. */
static void prepare_environment(void)
{
    CLEANUP_FREE char *build = realpath("/proc/self/exe", NULL);
    CLEANUP_FREE char *source = realpath(".", NULL);
    require(build && source && access("tests/support/test.h", F_OK) == 0);
    for (int level = 0; level < 3; level++)
        *strrchr(build, '/') = '\0';
    setenv("SOURCE", source, 1);
    setenv("BUILT", build, 1);
    setenv("PATH", test_format("%s:%s:/usr/sbin:/sbin", build, getenv("PATH")), 1);
    setenv("LC_ALL", "C.UTF-8", 1);
    setenv("UBSAN_OPTIONS", "print_stacktrace=1", 0);
    unsetenv("DEBUGINFOD_URLS");
    unsetenv("MAKEFLAGS");
    unsetenv("MAKELEVEL");
    unsetenv("EXPECTED_SKIPS");
    signal(SIGPIPE, SIG_IGN);
}

int test_setup(void **state UNUSED)
{
    static bool prepared;
    if (!prepared)
        prepare_environment();
    prepared = true;
    scratch = test_format("/tmp/psample-test-XXXXXX");
    require(mkdtemp(scratch) && chmod(scratch, 0755) == 0 && chdir(scratch) == 0);
    setenv("XDG_CACHE_HOME", test_format("%s/.cache", scratch), 1);
    return 0;
}

int test_teardown(void **state UNUSED)
{
    children_kill_all();
    while (deferred.count)
        run_shell("%s", deferred.items[--deferred.count]);
    require(chdir("/") == 0);
    run_shell("rm -rf '%s'", scratch);
    children_kill_all();
    ARRAY_FOR_EACH(memory, &owned)
        free(*memory);
    owned.count = 0;
    return 0;
}

char *source_path(const char *relative)
{
    return test_format("%s/%s", getenv("SOURCE"), relative);
}

char *build_path(const char *relative)
{
    return test_format("%s/%s", getenv("BUILT"), relative);
}

char *read_text(const char *path)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!file_read_at(AT_FDCWD, path, SIZE_MAX / 2, &text))
        test_fail("cannot read %s: %s", path, strerror(errno));
    return test_own(buffer_take(&text));
}

void write_text(const char *path, const char *text)
{
    CLEANUP_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0 || !file_write_all(fd, text, strlen(text)))
        test_fail("cannot write %s: %s", path, strerror(errno));
}

size_t count_occurrences(const char *text, const char *part)
{
    size_t count = 0, length = strlen(part);
    for (const char *end = text + strlen(text);
         (text = memmem(text, (size_t)(end - text), part, length)); text += length)
        count++;
    return count;
}

int source_line_of(const char *relative, const char *marker)
{
    char *text = read_text(source_path(relative));
    if (count_occurrences(text, marker) != 1)
        test_fail("%s does not hold \"%s\" exactly once", relative, marker);
    *strstr(text, marker) = '\0';
    return 1 + (int)count_occurrences(text, "\n");
}

void check_contains(const char *text, const char *part, bool wanted, const char *file, int line)
{
    if ((strstr(text, part) != NULL) != wanted)
        test_fail("%s:%d: %s \"%s\" in:\n%.6000s", file, line, wanted ? "no" : "unwanted", part,
                  text);
}

void check_matches(const char *text, const char *pattern, const char *file, int line)
{
    regex_t compiled;
    require(regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) == 0);
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    if (!found)
        test_fail("%s:%d: nothing matches /%s/ in:\n%.6000s", file, line, pattern, text);
}

void wait_a_moment(int64_t start, const char *what)
{
    if (clock_monotonic() - start > TEST_TIMEOUT_SECONDS * NS_PER_SECOND / 2)
        test_fail("gave up waiting until %s", what);
    usleep(1000);
}
