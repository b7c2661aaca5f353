/* Folded stacks, perf script and pprof as input. */
#include "base/array.h"
#include "tests/support/scripted.h"

#define FOLDED "\"$SOURCE/fixtures/profiles/shop.folded\""
#define PERF "\"$SOURCE/fixtures/profiles/shop.perf\""

static char *folded_of(const char *command)
{
    return run_ok("%s >input && psample-report --format folded input >out && LC_ALL=C sort out",
                  command);
}

static void assert_refused(const char *command, const char *message)
{
    struct run run = run_shell("%s >input && psample-report input", command);
    assert_int_equal(run.status, 1);
    assert_contains(run.err, message);
}

static void folded_stacks_are_read(UNUSED void **state)
{
    assert_string_equal(folded_of("cat " FOLDED),
                        "main;handle 1\nmain;serve;parse 30\nmain;serve;read;vfs_read "
                        "7\nmain;serve;render;memcpy 12\n");
    const char *json = run_ok("psample-report --json input");
    assert_contains(json, "\"kernel\": 7");
    assert_contains(json, "\"function\": \"handle\", \"file\": \"app.py\", \"line\": 12");
    assert_lacks(json, "language");
    assert_lacks(run_ok("psample-report input"), "running");
    assert_contains(run_shell("psample-report --format stalls input").err, "needs the times");
    assert_string_equal(folded_of("printf 'a;b 5000000000\\na;b\\t1'"), "a;b 5000000001\n");
    assert_matches(run_ok("sed 's/ 30/ 300/' " FOLDED " | psample-report --diff " FOLDED " -"),
                   "\\+.*%  parse");
}

static void perf_script_is_read(UNUSED void **state)
{
    assert_string_equal(
        folded_of("cat " PERF),
        "default_idle 1\nmain;parse(char const*, int);mix 1\nmain;read;vfs_read 1\n");
    const char *json = run_ok("psample-report --json input");
    assert_contains(json, "\"pid\": 100, \"tid\": 101, \"name\": \"pool 2 worker\"");
    assert_contains(json, "\"tid\": 0, \"name\": \"swapper\"");
    assert_contains(json, "\"event\": \"cpu-clock\", \"amount\": 15000000");
    assert_contains(json, "\"inlined\": true, \"module\": \"shop (deleted)\"");
    assert_contains(json, "only the samples of cpu-clock");
    assert_string_equal(
        folded_of(
            "printf ' a 7 1.5: 30 cycles:u: 4a f+0x1 (/a)\\n a 7 1.6: 12 cycles:u: 4b g (/a)\\n'"),
        "f 30\ng 12\n");
}

static void saved_forms_read_like_the_clean_file(UNUSED void **state)
{
    static const char *const forms[] = {
        "sed 's/$/\\r/'", "sed G",           "grep .", "sed '1s/^/\\xef\\xbb\\xbf/'",
        "gzip -c",        "iconv -t UTF-16", "expand", "sed 's/$/  /'"};
    static const char *const files[] = {FOLDED, PERF};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *clean = folded_of(test_format("cat %s", files[i]));
        for (size_t j = 0; j < COUNT_OF(forms); j++)
            assert_string_equal(folded_of(test_format("%s <%s", forms[j], files[i])), clean);
    }
}

static void pprof_comes_back_as_it_was_written(UNUSED void **state)
{
    scripted_self_recording("");
    run_ok("psample-report -o self.pb.gz self.smp");
    const char *original = folded_of("cat self.smp");
    assert_string_equal(folded_of("cat self.pb.gz"), original);
    assert_string_equal(folded_of("gzip -dc self.pb.gz"), original);
    assert_string_equal(folded_of("psample-report --symbolize self.pb.gz"), original);
    assert_string_equal(
        run_ok("psample-report --format folded --thread-names --state blocked self.pb.gz"),
        run_ok("psample-report --format folded --thread-names --state blocked self.smp"));
    assert_contains(run_ok("psample-report --json self.pb.gz"),
                    "\"event\": \"wall\", \"amount\": 1000000000");
    assert_refused("gzip -dc self.pb.gz | head -c 300",
                   "input: a pprof profile that is damaged or cut short");
}

static void bad_lines_are_named(UNUSED void **state)
{
    assert_refused("printf 'a;b 1\\n\\na;c\\n'", "input:3: no count");
    assert_refused("printf 'a;b 1\\na;c 1.5\\n'", "input:2: the count '1.5'");
    assert_refused("printf 'a;b 1\\na;c -1\\n'", "input:2: the count '-1'");
    assert_refused("printf 'a;b 1 2\\na;c 3 4\\n'", "two counts");
    assert_refused("printf 'a;b 1\\na 9999999999999999\\n'", "input:2: the counts add up");
    assert_refused("sed '7s/.*/what is this/' " PERF, "input:7: neither a sample nor a frame");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(folded_stacks_are_read),
        TEST(perf_script_is_read),
        TEST(saved_forms_read_like_the_clean_file),
        TEST(pprof_comes_back_as_it_was_written),
        TEST(bad_lines_are_named),
    };
    return RUN_TESTS(tests);
}
