#include "base/array.h"
#include "base/random.h"
#include "tests/support/imported.h"

#include <unistd.h>

static char *fixture(const char *name)
{
    return source_path(test_format("fixtures/strace/%s", name));
}

static void log_of_one_process(void **state)
{
    assert_family_imported(fixture(*state), false);
}

static void log_of_all_processes(void **state)
{
    assert_family_imported(fixture(*state), true);
    if (!strstr(*state, "stderr"))
        assert_lacks(imported(fixture(*state), NULL), "\nnote ");
}

static void halves_are_joined(void **state UNUSED)
{
    char *text = imported_text("7 1700000000.000000 read(3,  <unfinished ...>\n"
                               "8 1700000000.000010 close(4) = 0 <0.000002>\n"
                               "7 1700000000.000050 <... read resumed>\"a\", 9) = 1 <0.000048>\n"
                               "8 1700000000.000060 <... poll resumed>) = 0 (Timeout) <0.000020>\n"
                               "8 1700000000.000070 futex(0x10, FUTEX_WAIT, 0 <unfinished ...>\n"
                               "7 1700000000.000090 getpid() = 7 <0.000001>\n",
                               NULL);
    assert_contains(text, "\n7/7 read(3, \"a\", 9) = 1 @0 +48\n");
    assert_contains(text, "\n8/8 poll() = 0 (Timeout) @40 +20 under-way\n");
    assert_contains(text, "\n8/8 futex(0x10, FUTEX_WAIT, 0) = ? @70 +20 unfinished\n");
}

static void an_exit_that_fits_no_style_is_not_parsed_as_a_call(void **state UNUSED)
{
    char *text = imported_text("00:00:00.7 getpid() = 10\n5 +++ killed by SIGINT +++\n", NULL);
    assert_contains(text, "getpid() = 10");
    assert_matches(text, "^note .*killed by SIGINT");
}

static void results_of_every_shape(void **state UNUSED)
{
    static const char *const results[] = {"3</tmp/a) = 5 (x>",
                                          "4<TCP:[10.0.0.1:80->10.0.0.2:9]>",
                                          "5</dev/null<char 1:3>>",
                                          "0x8002 (flags O_RDWR|O_LARGEFILE)",
                                          "022",
                                          "1 ([{fd=3, revents=POLLIN}], left {tv_sec=0})",
                                          "? ERESTARTSYS (To be restarted if SA_RESTART is set)",
                                          "-1 EPERM (Operation not permitted) (INJECTED)",
                                          "-1 (errno 600)"};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_contains(
            imported_text(test_format("5 read(\") = 7\") = %s <0.000003>\n", results[i]), NULL),
            test_format("\n5/5 read(\") = 7\") = %s @0 +3\n", results[i]));
}

static void a_duration_alone_is_no_result(void **state UNUSED)
{
    assert_matches(imported_text("5 close(1) = 0\n5 close(2) = <0.1>\n", NULL),
                   "^5/5 close\\(2.* unfinished$");
}

static void calls_that_never_return(void **state UNUSED)
{
    char *text = imported_text("7 10:00:00.000000 pause() = ?\n"
                               "7 10:00:00.000040 +++ killed by SIGSEGV (core dumped) +++\n"
                               "8 10:00:00.000050 read(0,  <unfinished ...>\n"
                               "8 10:00:00.000060 <... read resumed> <unfinished ...>) = ?\n"
                               "9 10:00:00.000070 exit_group(2) = ?\n"
                               "6 10:00:00.000080 wait4(-1,  <detached ...>\n"
                               "5 10:00:00.000090 accept(3, ",
                               NULL);
    assert_contains(text, "\n7/7 pause() = ? @0 +40 unfinished\n7/7 exit 0x8b\n");
    assert_contains(text, "\n8/8 read(0, ) = ? @50 +10 unfinished\n");
    assert_contains(text, "\n9/9 exit_group(2) = ? @70 +0 unfinished\n");
    assert_contains(text, "\n6/6 wait4(-1, ) = ? @80 +10 unfinished\n");
    assert_contains(text, "\n5/5 accept(3, ) = ? @90 +0 unfinished\n");
}

static void clocks(void **state UNUSED)
{
    assert_contains(imported_text("23:59:59.999990 close(1) = 0\n00:00:00.000010 close(2) = 0\n"
                                  "14:00:00.000000 close(3) = 0\n01:00:00.000000 close(4) = 0\n",
                                  NULL),
                    " close(2) = 0 @20 +?\n0/0 close(3) = 0 @50400000010 +?\n"
                    "0/0 close(4) = 0 @90000000010 +?\n");
    assert_contains(imported_text("     0.000000 close(1) = 0\n     0.000100 close(2) = 0\n"
                                  "    12.000050 close(3) = 0\n",
                                  NULL),
                    " close(3) = 0 @12000150 +?\n");
    assert_contains(imported_text("1700000000 close(1) = 0\n1700000002 close(2) = 0\n", NULL),
                    " close(2) = 0 @2000000 +?\n");
    assert_matches(imported(fixture("midnight.log"), NULL), " exit_group\\(0\\) = \\? @2[0-9]{6} ");
}

static void children_run_before_their_clones_return(void **state UNUSED)
{
    char *text = imported_text("10 clone(flags=CLONE_VM|CLONE_THREAD <unfinished ...>\n"
                               "20 vfork( <unfinished ...>\n"
                               "31 getuid() = 0\n"
                               "32 execve(\"/bin/ls\", [\"ls\"], 0x1) = 0\n"
                               "32 +++ exited with 0 +++\n"
                               "20 <... vfork resumed>) = 32\n"
                               "10 <... clone resumed>) = 31\n"
                               "10 clone(child_stack=0x1, flags=0x3d0f00) = 33\n",
                               NULL);
    assert_contains(text, "\n10/31 getuid()");
    assert_contains(text, "\n32 parent 20\n");
    assert_contains(text, "\n10/10 spawn 10/33\n");
    assert_int_equal(count_occurrences(text, " spawn "), 3);
}

static void first_thread_is_named_late(void **state UNUSED)
{
    char *text = imported_text("close(1) = 0\n"
                               "clone(flags=SIGCHLD <unfinished ...>\n"
                               "[pid    21] close(2) = 0\n"
                               "[pid    20] <... clone resumed>) = 21\n"
                               "[pid    20] +++ exited with 0 +++\n"
                               "close(3) = 0\n",
                               NULL);
    assert_contains(text, "\n20/20 close(1)");
    assert_contains(text, "\n20/20 spawn 21/21\n");
    assert_contains(text, "\n21/21 close(3)");
}

static void first_thread_is_named_past_the_lookahead(void **state UNUSED)
{
    run_ok("{ echo 'execve(\"/bin/app\", [], 0) = 0'; yes 'close(1) = 0' | head -n 100000; "
           "echo 'fork() = 21'; echo '[pid    20] close(2) = 0'; } >long");
    char *text = imported("long", "app");
    assert_int_equal(count_occurrences(text, " close(1)"), 100000);
    assert_contains(text, "\n20/20 close(2)");
}

static void attached_threads_share_a_process(void **state UNUSED)
{
    char *text = imported_text("strace: Process 40 attached with 2 threads\n"
                               "[pid    41] read(0,  <unfinished ...>\n"
                               "[pid    40] futex(0x1, FUTEX_WAIT^Cstrace: Process 40 detached\n"
                               " <detached ...>\n"
                               "strace: Process 41 detached\n",
                               NULL);
    assert_contains(text, "\n40/41 read(0, ) = ?");
    assert_contains(text, "\n40/40 futex(0x1, FUTEX_WAIT) = ?");
    assert_lacks(text, "note");
    assert_contains(imported_text("strace: Process 40 attached\nread(0, ", NULL),
                    "\n40/40 read(0, )");
}

static void a_thread_calls_exec(void **state UNUSED)
{
    char *text =
        imported_text("10 clone(flags=CLONE_THREAD) = 11\n"
                      "10 pause( <unfinished ...>\n"
                      "11 execve(\"/bin/\\x74rue\", [\"true\"], 0x1 <pid changed to 10 ...>\n"
                      "10 +++ superseded by execve in pid 11 +++\n"
                      "10 <... execve resumed>) = 0\n"
                      "10 brk(NULL) = 0x1000\n",
                      "true");
    assert_contains(text, "\n10 exec /bin/true\n10/10 named true\n10/10 execve(");
    assert_contains(text, "\n10/10 brk(");
    assert_lacks(text, "pause");
}

static void exec_follows_the_tree_and_not_reused_ids(void **state UNUSED)
{
    const char *log = "1 fork() = 2\n"
                      "2 fork() = 3\n"
                      "2 execve(\"/nowhere/app\", [], 0) = -1 ENOENT (No such file or directory)\n"
                      "2 execve(\"/bin/app\", [], 0) = 0\n"
                      "3 execve(\"/bin/snapp\", [], 0) = 0\n"
                      "2 clone(flags=CLONE_THREAD) = 4\n"
                      "4 vfork() = 5\n"
                      "5 execve(\"/bin/ls\", [], 0) = 0\n"
                      "4 exit_group(0) = ?\n"
                      "5 close(5) = 0\n"
                      "1 fork() = 2\n"
                      "1 clone(flags=CLONE_THREAD) = 4\n"
                      "2 close(2) = 0\n"
                      "4 close(4) = 0\n"
                      "5 exit(0) = ?\n"
                      "5 close(6) = 0\n";
    char *text = imported_text(log, "app");
    assert_int_equal(count_occurrences(text, ") = "), 7);
    assert_contains(text, "\n5/5 close(5)");
    assert_lacks(text, "ENOENT");
    assert_lacks(text, "snapp");
    assert_contains(imported_text(log, "ap"), "no exec of that program, only of app, snapp, ls\n");
}

static void output_is_mixed_in(void **state UNUSED)
{
    char *text =
        imported_text("Starting\n"
                      "write(1, \"12\\n\", 312\n"
                      ") = 3\n"
                      "write(1, \"\\n\", 1\n"
                      ")                       = 1\n"
                      "50% doneopenat(AT_FDCWD, \"a\", O_RDONLY) = 3\n"
                      "writev(2, [{iov_base=\"a\", iov_len=1}, {iov_base=\"\\n\", iov_len=1}], 2a\n"
                      ") = 2\n"
                      "    open(path)\n"
                      "wait4(-1, from the child\n"
                      "f(x) = 5\n"
                      "NULL, 0, NULL) = 9\n"
                      "g(y) = 6\n"
                      "frobnicate(1)                           = 0\n",
                      NULL);
    assert_contains(text, " write(1, \"12\\n\", 3) = 3 ");
    assert_contains(text, " write(1, \"\\n\", 1) = 1 ");
    assert_contains(text, " openat(AT_FDCWD, \"a\", O_RDONLY) = 3 ");
    assert_contains(text, "iov_len=1}], 2) = 2 ");
    assert_contains(text, " wait4(-1, NULL, 0, NULL) = 9 ");
    assert_contains(text, " frobnicate(1) = 0 ");
    assert_contains(text, "\nnote unparsed-lines 4 4 lines not understood: log:1: \"Starting\", "
                          "log:9: \"    open(path)\", log:11: \"f(x) = 5\"\n");
    assert_contains(imported_text("[pid 5] 10:00:00.5 close(1) = 0\n"
                                  "7 of 9[pid 6] 10:00:01.5 close(2) = 0\n"
                                  "item 1210:00:02.5 close(3) = 0\n",
                                  NULL),
                    "\n6/6 close(2) = 0 @1000000 +?\n5/5 close(3) = 0 @2000000 +?\n");
}

static void output_never_takes_the_result_of_a_call(void **state UNUSED)
{
    char *text =
        imported_text("[pid 5] write(1, \"a\\nopen(x)\\n\", 10 <unfinished ...>\n"
                      "a\nopen(x)\nopen(y\n"
                      "open(z)[pid 6] close(3) = 0\n"
                      "[pid 6] write(1, \"\\nopen(x)\", 8\nopen(x) <unfinished ...>\n"
                      "[pid 6] write(2, \"\\33[31mf() = 1\\33[0m\\n\", 17\033[31mf() = 1\033[0m\n"
                      ") = 17\n",
                      NULL);
    assert_lacks(text, " open(");
    assert_contains(text, "\n6/6 close(3) = 0 ");
    assert_contains(text, "[0m\\n\", 17) = 17 ");
    run_ok("printf 'close(1) = 0\\nwrite(1, \"a\\\\0\", 2a\\0) = 2\\n' >log");
    assert_contains(imported("log", NULL), " write(1, \"a\\0\", 2) = 2 ");
}

static void frames_go_with_their_call(void **state UNUSED)
{
    assert_contains(imported_text("5 close(1) = 0\n"
                                  " > /lib/libc.so.6(close+0x17) [0xf8a97]\n"
                                  " > /opt/app(ns::f(int, char*)+0x2) [0x1200]\n"
                                  " > /opt/app() [0x1100]\n"
                                  " > unexpected_backtracing_error [0x1]\n"
                                  "5 --- SIGINT {si_signo=SIGINT} ---\n"
                                  " > /opt/app(main+0x2) [0x1300]\n"
                                  "5 close(2) = 0\n",
                                  NULL),
                    "\n5/5 frame close in /lib/libc.so.6\n5/5 frame ns::f(int, char*) in /opt/app\n"
                    "5/5 frame ? in /opt/app\n5/5 close(1) = 0 @0 +?\n"
                    "5/5 signal SIGINT {si_signo=SIGINT} @1\n5/5 close(2)");
}

static void passed_on_logs_read_like_the_clean_one(void **state UNUSED)
{
    static const char *const changes[] = {
        "sed 's/$/\\r/'",
        "sed G",
        "sed 's/$/  /'",
        "gzip",
        "sed 's/ /\\xc2\\xa0/g'",
        "sed 's/[a-z]*(/\\x1b[1;33m&\\x1b[0m/'",
        "sed 's/[0-9]>$/& <- slow?/'",
        "iconv -t UTF-16",
        "{ printf '\\357\\273\\277'; cat; }",
        "{ echo 'ann@db1:~$ strace -f ./family'; cat; echo 'ann@db1:~$ '; }"};
    run_ok("cp %s log", fixture("f-k.log"));
    char *clean = imported("log", NULL);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        run_ok("%s <%s >log", changes[i], fixture("f-k.log"));
        assert_string_equal(imported("log", NULL), clean);
    }
}

static void a_cut_at_any_byte_keeps_the_lines_before(void **state UNUSED)
{
    char *whole = read_text(fixture("f-ttt-T.log"));
    uint64_t seed = 7;
    for (int i = 0; i < 200; i++) {
        int length = 200 + (int)random_below(&seed, strlen(whole) - 200);
        char *cut = test_format("%.*s", length, whole), *text = imported_text(cut, NULL);
        assert_lacks(text, "\nerror ");
        assert_int_equal(count_occurrences(text, " getuid("), count_occurrences(cut, " getuid("));
        assert_int_equal(count_occurrences(text, " access("), count_occurrences(cut, " access("));
    }
}

static void other_text_is_not_a_log(void **state UNUSED)
{
    assert_contains(
        imported_text("int main() {\n  read(0, b, 1);\n  f(x) = 5\n}\n--- a/x.c\n", NULL),
        "error not recognised");
}

static void public_logs(void **state UNUSED)
{
    static const char *const logs[] = {"lnav-0.log", "lnav-1.log", "lnav-2.log",
                                       "chrahunt-samples.txt"};
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        char *path = source_path(test_format("../shared/data/strace/%s", logs[i]));
        if (access(path, R_OK) != 0)
            test_skip("the public logs are not in ../shared/data");
        char *text = imported(path, NULL);
        assert_lacks(text, "\nnote ");
        assert_int_equal(count_occurrences(text, ") = ") - count_occurrences(text, " under-way\n"),
                         atoi(run_ok("grep -cE '^[0-9:. ]*[a-z_0-9]+\\(' %s", path)));
    }
}

#define ONE(name) TEST_CASE(name, log_of_one_process, name)
#define ALL(name) TEST_CASE(name, log_of_all_processes, name)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ONE("plain.log"),
        ONE("stderr.log"),
        ALL("f.log"),
        ALL("f-t.log"),
        ALL("f-ttt-T.log"),
        ALL("f-r-y.log"),
        ALL("f-tt-qq.log"),
        ALL("f-everything.log"),
        ALL("f-k.log"),
        ALL("midnight.log"),
        ALL("stderr-f.log"),
        ALL("stderr-f-tt-q.log"),
        ALL("ff"),
        ALL("ff/family"),
        ALL("ff-no-times"),
        TEST(halves_are_joined),
        TEST(an_exit_that_fits_no_style_is_not_parsed_as_a_call),
        TEST(results_of_every_shape),
        TEST(a_duration_alone_is_no_result),
        TEST(calls_that_never_return),
        TEST(clocks),
        TEST(children_run_before_their_clones_return),
        TEST(first_thread_is_named_late),
        TEST(first_thread_is_named_past_the_lookahead),
        TEST(attached_threads_share_a_process),
        TEST(a_thread_calls_exec),
        TEST(exec_follows_the_tree_and_not_reused_ids),
        TEST(output_is_mixed_in),
        TEST(output_never_takes_the_result_of_a_call),
        TEST(frames_go_with_their_call),
        TEST(passed_on_logs_read_like_the_clean_one),
        TEST(a_cut_at_any_byte_keeps_the_lines_before),
        TEST(other_text_is_not_a_log),
        TEST(public_logs),
    };
    return RUN_TESTS(tests);
}
