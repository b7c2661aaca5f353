/* What every test includes: cmocka, a scratch folder, shell commands and child processes.
 *
 * A test listed with TEST() runs in its own empty folder. The programs under test come first in
 * PATH, and $SOURCE is the top of the source tree. When the test ends, however it ends, its
 * children are killed, its folder is removed and every string that it was given here is freed. */
#pragma once

#include "base/clock.h"
#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#include <cmocka.h>

#define TEST(function) cmocka_unit_test_setup_teardown(function, test_setup, test_teardown)
/* One function over several cases: *state is the pointer. */
#define TEST_CASE(name, function, pointer)                           \
    {                                                                \
        name, function, test_setup, test_teardown, (void *)(pointer) \
    }
/* TEST_FILTER='glob' in the environment runs only the tests with such a name. */
#define RUN_TESTS(tests) (test_apply_filter(), cmocka_run_group_tests(tests, NULL, NULL))
#define UNUSED __attribute__((unused))

int test_setup(void **state);
int test_teardown(void **state);
void test_apply_filter(void);

/* Unlike cmocka's own, these are known not to return. */
_Noreturn PRINTF_LIKE(1) void test_fail(const char *format, ...);
_Noreturn void test_skip(const char *why);
#define require(condition) \
    ((condition) ? (void)0 : test_fail("%s:%d: not so: %s", __FILE__, __LINE__, #condition))
void test_needs_root(void);

/* Frees the memory when the test ends. */
void *test_own(void *memory);
PRINTF_LIKE(1) char *test_format(const char *format, ...);
/* Runs a shell command when the test ends, after its children are killed. */
PRINTF_LIKE(1) void test_defer(const char *format, ...);

/* Absolute paths. */
char *source_path(const char *relative);
char *build_path(const char *relative);

char *read_text(const char *path);
void write_text(const char *path, const char *text);
size_t count_occurrences(const char *text, const char *part);
/* The number of the line of a source file, given from the top of the tree, that holds the marker.
 */
int source_line_of(const char *relative, const char *marker);

#define assert_contains(text, part) check_contains(text, part, true, __FILE__, __LINE__)
#define assert_lacks(text, part) check_contains(text, part, false, __FILE__, __LINE__)
/* An extended regular expression, in which ^ and $ match at each line. */
#define assert_matches(text, pattern) check_matches(text, pattern, __FILE__, __LINE__)
void check_contains(const char *text, const char *part, bool wanted, const char *file, int line);
void check_matches(const char *text, const char *pattern, const char *file, int line);

enum { TEST_TIMEOUT_SECONDS = 120 };

/* Polls a state that sends no event, and fails the test if it does not come. */
#define WAIT_UNTIL(condition)                                    \
    for (int64_t wait_start_ = clock_monotonic(); !(condition);) \
    wait_a_moment(wait_start_, #condition)
void wait_a_moment(int64_t start, const char *what);

struct run {
    int status; /* the exit status, or 128 plus the signal */
    char *out, *err;
    int64_t elapsed, cpu;
    size_t peak_memory; /* bytes */
};

/* A shell command to its end. A timeout or a sanitizer's report fails the test. */
PRINTF_LIKE(1) struct run run_shell(const char *format, ...);
/* The same for a command that must exit with 0. Returns its stdout. */
PRINTF_LIKE(1) char *run_ok(const char *format, ...);

/* A command in the background, in its own process group, that any process of ours may ptrace. The
 * shell execs it, so pid is the command's own. */
struct child {
    pid_t pid;
    int in, out; /* pipes to its stdin and from its stdout */
    int err;     /* a file */
    int64_t start;
    bool reaped;
    char *command;
};

PRINTF_LIKE(1) struct child *child_start(const char *format, ...);
/* Reads its stdout up to a line that starts with the prefix, and returns the rest of that line. */
char *child_expect(struct child *child, const char *prefix);
void child_send(struct child *child, const char *text);
/* Closes its stdin, and waits for its end. `out` is what child_expect has not read. */
struct run child_wait(struct child *child);
/* Kills its process group. */
void child_kill(struct child *child);

/* Compiles fixtures/programs/SOURCE, once for each command, and returns the program's path:
 * fixture_build("spin.c", "clang -O2 -g"). Words after " -- " go after the source. */
char *fixture_build(const char *source, const char *command);
