/* psample-report's inputs, outputs and options. */
#include "base/array.h"
#include "tests/support/target.h"

#define CLASSIC "$SOURCE/fixtures/classic/threads.smp"

static const char classic_folded[] = "libc-2.9.so+0x16774;looper+0x52f;looper+0x460 2\n"
                                     "libc-2.9.so+0x16774;looper+0x52f;[gap];looper+0x460 1\n"
                                     "looper+0x511;libc-2.9.so+0x9da0f;[vdso]+0x424 2\n"
                                     "[incomplete];libc-2.9.so+0xbec52;[vdso]+0x424 1\n";

static void assert_fails(const char *command, int status, const char *message)
{
    struct run run = run_shell("%s", command);
    assert_contains(run.err, message);
    assert_int_equal(run.status, status);
}

static void reads_a_classic_file_without_its_binaries(UNUSED void **state)
{
    struct run folded = run_shell("psample-report --format folded " CLASSIC);
    assert_string_equal(folded.out, classic_folded);
    assert_contains(folded.err, "/home/user/my programs/looper was not found");

    const char *events = run_ok("psample-report --format events " CLASSIC);
    assert_contains(events, "1300000000.000123 thread 4242 blocked (S) in nanosleep\n"
                            "  eax=0xfffffdfc oeax=0xa2\n"
                            "  #0  0xb7fe1424 [vdso]+0x424\n"
                            "  #1  0xb7550a10 libc-2.9.so+0x9da0f\n"
                            "  #2  0x08048512 looper+0x511 (guessed)\n");
    assert_contains(events, "  #1  [gap]\n  #2  0x08048530 looper+0x52f\n");

    const char *summary = run_ok("psample-report " CLASSIC);
    assert_contains(summary,
                    "6 samples: 50.0% running, 50.0% blocked; 50.0% whole stacks, 33.3% guessed");
    assert_contains(summary, "2 of 6 stacks have a guessed caller");
    assert_matches(run_ok("psample-report --json " CLASSIC),
                   "\"whole_stacks\": 3,[[:space:]]*\"guessed_stacks\": 2,");
    assert_matches(summary, "thread 4242 +blocks in nanosleep");
    assert_contains(summary, "--sysroot");
    assert_matches(run_ok("psample-report --format tree " CLASSIC),
                   "2 +\\[vdso\\]\\+0x424 \\[blocked in nanosleep\\]");
}

static void reads_a_recording_of_version_1(UNUSED void **state)
{
    const char *path = source_path("fixtures/recordings/version-1.smp");
    struct run summary = run_shell("psample-report %s", path);
    assert_string_equal(summary.err, "");
    assert_contains(summary.out, "; 100.0% whole stacks");
    assert_contains(summary.out, "Hang (deadlock): ");
    assert_contains(summary.out, "pthread_mutex_lock < post < transfer < teller\n");
    assert_matches(summary.out, "futex +__pthread_clockjoin_ex$");
    assert_lacks(summary.out, "Incomplete");
    assert_contains(run_ok("psample-report --format hang --json %s", path),
                    "\"verdict\": \"deadlock\"");
    assert_int_equal(folded_count(run_ok("psample-report --format folded %s", path), ""), 140);
}

static void reads_the_old_style(UNUSED void **state)
{
    assert_string_equal(
        run_ok("psample-report --format folded --tid 4242 $SOURCE/fixtures/classic/old-style.smp"),
        "libc-2.9.so+0x16774;looper+0x52f;looper+0x460 2\n"
        "libc-2.9.so+0x9da0f;0xb7fe1424 1\n");
}

static void reads_variants_as_the_clean_file(UNUSED void **state)
{
    static const char *const makers[] = {
        "sed 's/$/\\r/'",
        "sed G",
        "{ printf '\\357\\273\\277'; cat; }",
        "gzip",
        "iconv -t UTF-16",
        "{ echo 'ann@db1:~$ cat run.smp'; cat; }",
        "psample-report -q --symbolize -",
    };
    for (size_t i = 0; i < COUNT_OF(makers); i++)
        assert_string_equal(run_ok("%s <" CLASSIC " | psample-report --format folded -", makers[i]),
                            classic_folded);
}

static void warns_of_a_cut_last_line(UNUSED void **state)
{
    struct run run =
        run_shell("head -c -12 " CLASSIC " >cut.smp; psample-report --format folded cut.smp");
    assert_int_equal(run.status, 0);
    assert_contains(run.err, "warning: cut.smp:15: ");
    assert_int_equal(folded_count(run.out, ""), 5);
}

static void names_the_file_line_and_cause(UNUSED void **state)
{
    assert_fails("printf '\\n# a\\0b\\nT: 1\\n' | psample-report -", 1, "stdin:2: a NUL byte");
    run_ok("sed '13s/08048460/0804g460/' " CLASSIC
           " >bad.smp; : >empty.smp; mkdir folder; printf '\\nhello\\n' >text");
    assert_fails("psample-report bad.smp", 1, "psample-report: bad.smp:13: ");
    assert_int_equal(count_occurrences(run_shell("psample-report bad.smp").err, "bad.smp"), 1);
    assert_fails("psample-report", 1, "psample.smp: cannot open: No such file");
    assert_fails("psample-report empty.smp", 1, "empty.smp: nothing is recorded in it");
    assert_fails("psample-report --skip 1 $SOURCE/fixtures/strace/f.log", 1,
                 "leaves out every trace");
    assert_fails("psample-report folder", 1, "folder: ");
    assert_fails("psample-report text", 1, "text:2: neither a recording nor an strace log");
    assert_fails("psample-report /bin/sh", 1, "not a recording");
    assert_fails("psample-report --format folded --tid 7 " CLASSIC, 1,
                 "none of the 6 samples passes the filters");
    assert_fails("psample-report --format tree $SOURCE/fixtures/strace/f.log", 1,
                 "try --format syscalls");
}

static void refuses_bad_usage(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"--format flame", "is not one of summary, events"},
        {"--format tree --json", "--json does not work with tree"},
        {"--format tree --diff a", "only with summary, folded"},
        {"--modules --format tree", "already modules"},
        {"--symbolize --tid 1", "copies the whole recording"},
        {"--from 2 --to 1", "later than"},
        {"--from noon", "--from: 'noon'"},
        {"--focus '('", "not a regular expression"},
        {"--pid 1,", "--pid: '1,'"},
        {"--state idle", "running, blocked"},
        {"--source-map old", "OLD=NEW"},
        {"--sysroot nowhere", "nowhere: No such file"},
        {"-o run.smp", "add --symbolize"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(test_format("psample-report %s " CLASSIC, cases[i][0]), 2, cases[i][1]);
}

static void picks_the_format_by_suffix(UNUSED void **state)
{
    run_ok("for name in a.folded a.txt a.svg; do psample-report -o $name " CLASSIC
           " || exit; done");
    run_ok("psample-report -o a.json " CLASSIC
           " && psample-report --format tree -o b.svg " CLASSIC);
    assert_string_equal(read_text("a.folded"), classic_folded);
    assert_contains(read_text("a.txt"), "Hottest stacks");
    assert_contains(read_text("a.svg"), "<svg");
    assert_contains(read_text("a.json"), "{\"samples\": 6, \"running\": 3, \"blocked\": 3,");
    assert_lacks(read_text("b.svg"), "<svg");
}

static void never_destroys_an_output_or_an_input(UNUSED void **state)
{
    run_ok("cp " CLASSIC
           " in && ln -s in link && { cat in; echo 'E: nonsense'; } >bad && echo precious >out");
    assert_fails("psample-report --format events -o out bad", 1, "bad:16: ");
    assert_fails("psample-report -o new bad", 1, "bad:16: ");
    assert_string_equal(read_text("out"), "precious\n");
    assert_fails("psample-report -o in in", 2, "would replace an input");
    assert_fails("psample-report -o link in", 2, "would replace an input");
    assert_fails("psample-report -o in - <in", 2, "would replace an input");
    assert_fails("psample-report -o in --diff in " CLASSIC, 2, "would replace an input");
    assert_fails("psample-report -o nowhere/out in", 1, "cannot write nowhere/out");
    assert_fails("psample-report in >/dev/full", 1, "No space left");
    assert_string_equal(run_ok("cmp in " CLASSIC " && ls -A"), "bad\nin\nlink\nout\n");

    assert_string_equal(
        run_ok(
            "chmod 640 out && ln -s out latest && psample-report --format folded -o latest in && "
            "test -L latest && stat -c %%a out"),
        "640\n");
    assert_string_equal(read_text("out"), classic_folded);
    assert_string_equal(run_ok("psample-report --format folded -o /dev/stdout in | cat"),
                        classic_folded);
}

static void shows_progress_and_colour_only_on_a_terminal(UNUSED void **state)
{
    run_ok("{ cat " CLASSIC "; yes \"$(tail -n 1 " CLASSIC ")\" | head -n 3000; } >long.smp");
    const char *terminal =
        run_ok("TERM=xterm NO_COLOR= script -qec 'psample-report long.smp' /dev/null </dev/null");
    assert_contains(terminal, "reading long.smp");
    assert_contains(terminal, "\033[1m");
    assert_lacks(run_ok("NO_COLOR=1 script -qec 'psample-report -q long.smp' /dev/null </dev/null"),
                 "\033");
    assert_lacks(run_ok("psample-report long.smp 2>&1"), "\033");
}

static void cuts_a_stack_that_inlining_makes_too_deep(UNUSED void **state)
{
    run_ok("{ echo 'M: 0-1000 r-xp 0 0:0 1 /gone/a'; yes '#: symbol module=/gone/a offset=f "
           "return=1 function=f inlined=1' | head -n 999;"
           " printf 'E: 1\t'; yes f | head -n 100000 | tr '\n' ' '; echo; } >deep.smp");
    assert_contains(run_ok("psample-report deep.smp"), "1 of 1 stacks were cut at the frame limit");
}

static void points_from_a_trace_to_its_view(UNUSED void **state)
{
    const char *summary = run_ok("psample-report $SOURCE/fixtures/strace/f-ttt-T.log");
    assert_matches(summary, "^Traced: [0-9]+ syscalls");
    assert_contains(summary, "--format syscalls");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reads_a_classic_file_without_its_binaries),
        TEST(reads_a_recording_of_version_1),
        TEST(reads_the_old_style),
        TEST(reads_variants_as_the_clean_file),
        TEST(warns_of_a_cut_last_line),
        TEST(names_the_file_line_and_cause),
        TEST(refuses_bad_usage),
        TEST(picks_the_format_by_suffix),
        TEST(never_destroys_an_output_or_an_input),
        TEST(shows_progress_and_colour_only_on_a_terminal),
        TEST(cuts_a_stack_that_inlining_makes_too_deep),
        TEST(points_from_a_trace_to_its_view),
    };
    return RUN_TESTS(tests);
}
