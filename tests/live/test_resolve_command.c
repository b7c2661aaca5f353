/* psample-resolve as its users run it, with addr2line as the oracle. */
#include "base/array.h"
#include "tests/support/call_sites.h"
#include "tests/support/host.h"

/* Lists every instruction of the functions that have debug information. */
static void list_addresses(const char *file, const char *functions)
{
    run_ok("for f in %s; do objdump -d --disassemble=$f %s; done | sed -n 's/^ "
           "*\\([0-9a-f]*\\):\\t.*\\t.*/0x\\1/p' >addresses;"
           "test $(wc -l <addresses) -gt 10",
           functions, file);
}

static void check_same(const char *arguments)
{
    assert_string_equal(run_ok("psample-resolve %s", arguments), run_ok("addr2line %s", arguments));
}

static void every_mix_of_flags_prints_what_addr2line_prints(void **state UNUSED)
{
    call_sites_build("build 'gcc -O2 -gdwarf-4'");
    list_addresses("program", "main outer second_unit");
    run_ok("printf '0\\nffffffffff\\n,\\n\\n  0x10\\n' >>addresses");
    for (unsigned mix = 0; mix < 32; mix++)
        check_same(test_format("-e program %s %s %s %s %s <addresses", mix & 1 ? "-a" : "",
                               mix & 2 ? "-f" : "", mix & 4 ? "-i" : "", mix & 8 ? "-p" : "",
                               mix & 16 ? "-s" : ""));
    check_same("--exe=program --addresses --functions --inlines --pretty-print --basenames "
               "--demangle $(head addresses)");
    check_same("-e program -afi -j .text 0 4 0x20 0x100000");
    check_same("-e program -af main outer+0x10 second_unit+4 no_such_symbol");
    run_ok("cp program a.out");
    check_same("-f <addresses");
}

/* It looks addresses up in batches, and in another order. */
static void answers_keep_the_order_of_a_long_list(void **state UNUSED)
{
    call_sites_build("build 'gcc -O2 -gdwarf-4'");
    list_addresses("program", "main outer second_unit");
    run_ok("echo 0 >>addresses; awk '{a[NR] = $0} END {for (i = 0; i < 150000; i++) "
           "print a[1 + int(rand() * NR)]}' addresses >many");
    run_ok("addr2line -afi -e program <many >expected;"
           "psample-resolve -afi -e program <many | cmp - expected &&"
           "cat many | psample-resolve -afi -e program | cmp - expected");
}

static void cxx_names_are_those_of_addr2line(void **state UNUSED)
{
    call_sites_build("g++ -O0 -gdwarf-4 $S/call_sites.cc -o program");
    list_addresses("program", "_ZN4bank6LedgerIiE4postEi plain_entry main");
    check_same("-fie program <addresses");
    check_same("-Cfie program <addresses");
    check_same("--demangle=gnu-v3 -fie program <addresses");
    assert_contains(run_ok("psample-resolve -Cfe program <addresses"),
                    "bank::Ledger<int>::post(int)\n");
}

static void object_files_and_bare_symbols_read_as_with_addr2line(void **state UNUSED)
{
    call_sites_build("build 'gcc -O2 -gdwarf-4 -ffunction-sections'; strip -g program");
    check_same("-afie second.o -j .text.second_unit 0 8 10 20 30");
    check_same("-afie first.o -j .text.outer 0 8 10 20 30");
    list_addresses("program", "main outer");
    check_same("-afpe program <addresses");
}

static void call_site_moves_to_the_call(void **state UNUSED)
{
    char *printed = call_sites_build("build 'gcc -O0 -g'"), *fields = strsep(&printed, "\n");
    uint64_t address = strtoull(strsep(&fields, "\t"), NULL, 16);
    char *expected = test_format("0x%016jx\n", (uintmax_t)address - HOST_CALL_SIZE);
    while (fields) {
        const char *function = strsep(&fields, "\t"), *file = strsep(&fields, "\t");
        expected = test_format("%s%s\n%s:%s\n", expected, function, file, strsep(&fields, "\t"));
    }
    assert_string_equal(
        run_ok("psample-resolve --call-site -afise program %jx | sed 's/ (disc.*//'",
               (uintmax_t)address),
        expected);
    struct run run = run_shell("psample-resolve --call-site -fe program main+1");
    assert_contains(run.err, "no call precedes");
    assert_matches(run.out, "^main$");
}

static void a_coprocess_gets_each_answer_at_once(void **state UNUSED)
{
    struct child *child =
        child_start("psample-resolve -fpe %s", fixture_build("own_addresses.c", "gcc -O1 -g"));
    child_send(child, "main\n");
    assert_contains(child_expect(child, "main at "), "own_addresses.c:");
    child_send(child, "announce\nma");
    child_expect(child, "announce at ");
    child_send(child, "in");
    assert_contains(child_wait(child).out, "main at ");
}

static void input_from_windows_reads_like_the_clean_file(void **state UNUSED)
{
    char *command =
        test_format("psample-resolve -afe %s", fixture_build("own_addresses.c", "gcc -O1 -g"));
    assert_string_equal(run_ok("printf '\\357\\273\\2770x10\\r\\nmain\\r\\n' | %s", command),
                        run_ok("%s 10 main", command));
    struct run wide = run_shell("printf '1\\0000\\000\\n\\000' | %s", command);
    assert_int_equal(wide.status, 1);
    assert_contains(wide.err, "stdin:1: a NUL byte");
    assert_contains(run_shell("yes | tr -d '\\n' | %s", command).err,
                    "stdin:1: the line is longer");
}

static void a_live_process_is_resolved(void **state)
{
    run_ok("cp %s 'my program'", fixture_build("own_addresses.c", *state));
    struct child *child = child_start("'./my program'");
    char *caller = child_expect(child, "return "), *library = child_expect(child, "library ");
    char *variable = child_expect(child, "variable "), *vdso = child_expect(child, "vdso ");
    char *command = test_format("psample-resolve --pid %d -fps", child->pid);
    char *expected =
        test_format("main at own_addresses.c:%d\n",
                    source_line_of("fixtures/programs/own_addresses.c", "the call of"));
    assert_string_equal(run_ok("%s --call-site %s", command, caller), expected);
    assert_contains(run_ok("%s -i %s", command, library), "getppid");
    assert_contains(run_ok("%s %s", command, variable), "large_variable");
    if (vdso[0] == '0')
        assert_contains(run_ok("%s -i %s", command, vdso), "clock_gettime");
    assert_string_equal(run_ok("%s 0x10", command), "?? ??:0\n");
    run_ok("rm 'my program'; cp /bin/true 'my program'");
    assert_string_equal(run_ok("%s --call-site %s", command, caller), expected);
    assert_int_equal(child_wait(child).status, 0);
}

/* In a container, so that the test leaves nothing in /tmp and the pid differs inside. */
static void jit_code_is_named_from_the_perf_map(void **state UNUSED)
{
    if (run_shell("unshare -mpf mount -t tmpfs none /tmp && touch file && chown 1234 file").status)
        test_skip("cannot make a container, or give a file away");
    struct child *container = child_start("unshare -mpf sh -c 'mount -t tmpfs none /tmp; read pid "
                                          "rest </proc/self/stat; echo pid $pid; read line'");
    char *pid = child_expect(container, "pid ");
    char *map = test_format("/proc/%s/root/tmp/perf-1.map", pid);
    write_text(map, "1010 10 old\nnonsense\n0x1000 0x100 JS:*hot a.js:1\r\n2000 10 unfinish");
    struct child *child = child_start("psample-resolve -fp --pid %s", pid);
    child_send(child, "1018\n2000\n");
    assert_string_equal(child_expect(child, ""), "JS:*hot a.js:1 at ??:?");
    assert_string_equal(child_expect(child, ""), "?? ??:0");
    run_ok("echo ed >>%s", map);
    child_send(child, "2000\n");
    assert_string_equal(child_wait(child).out, "unfinished at ??:?\n");

    char *command = test_format("psample-resolve -fp --pid %s --call-site 2010", pid);
    assert_string_equal(run_ok("%s", command), "unfinished at ??:?\n");
    struct run foreign = run_shell("chown 1234 %s; %s", map, command);
    assert_contains(foreign.err, "not owned by the process's user");
    assert_string_equal(foreign.out, "?? ??:0\n");
    assert_string_equal(run_ok("chown 0 %s; touch -d yesterday %s; %s", map, map, command),
                        "?? ??:0\n");
}

static void a_name_cannot_add_lines_or_escapes(void **state UNUSED)
{
    run_ok("objcopy --redefine-sym \"announce=$(printf 'a\\033[2J\\nb')\" -g %s program",
           fixture_build("own_addresses.c", "gcc -O1 -g"));
    char *out = run_ok("psample-resolve -fe program $(nm %s | sed -n 's/ t announce//p')",
                       fixture_build("own_addresses.c", "gcc -O1 -g"));
    assert_string_equal(out, "a\\x1b[2J\\x0ab\n??:?\n");
}

static void mistakes_are_explained(void **state UNUSED)
{
    static const struct {
        const char *arguments;
        int status;
        const char *message;
    } cases[] = {
        {"-e missing 0", 1, "missing: No such file"},
        {"-e text 0", 1, "text: not an ELF file"},
        {"-e fifo 0", 1, "fifo: not a regular file"},
        {"-e /bin/sh -j .none 0", 1, "cannot find section .none"},
        {"-e /bin/sh 0 >/dev/full", 1, "stdout: No space"},
        {"--pid 2000000000 0", 1, "no such process"},
        {"--pid 1 -e /bin/sh 0", 2, "--pid cannot be used with -e"},
        {"--sysroot missing 0", 2, "--sysroot: missing"},
        {"--demangle=pascal 0", 2, "pascal"},
    };
    run_ok("echo some text >text; mkfifo fifo");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct run run = run_shell("psample-resolve %s", cases[i].arguments);
        assert_contains(run.err, cases[i].message);
        assert_int_equal(run.status, cases[i].status);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_mix_of_flags_prints_what_addr2line_prints),
        TEST(answers_keep_the_order_of_a_long_list),
        TEST(cxx_names_are_those_of_addr2line),
        TEST(object_files_and_bare_symbols_read_as_with_addr2line),
        TEST(call_site_moves_to_the_call),
        TEST(a_coprocess_gets_each_answer_at_once),
        TEST(input_from_windows_reads_like_the_clean_file),
        TEST_CASE("a live PIE", a_live_process_is_resolved, "gcc -O1 -g"),
        TEST_CASE("a live program at a fixed address", a_live_process_is_resolved,
                  "gcc -O1 -g -no-pie"),
        TEST(jit_code_is_named_from_the_perf_map),
        TEST(a_name_cannot_add_lines_or_escapes),
        TEST(mistakes_are_explained),
    };
    return RUN_TESTS(tests);
}
