#include "base/array.h"
#include "format/schema.h"
#include "format/syscalls.h"
#include "tests/support/reread.h"
#include "tests/support/test.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>

#define CLASSIC                                                                                \
    "# a comment\n"                                                                            \
    "T: 4242\n"                                                                                \
    "M: b74b3000-b760f000 r-xp 00000000 09:00 9593032    /lib/libc-2.9.so\n"                   \
    "E: t=1300000000.000123;p=4242;r_eax=fffffdfc;r_oeax=a2\tb7fe1424 b7550a10 *+ 08048512 \n" \
    "E: 1300000000.005123\tb7fe1424 * b7550a10 *\n"

static void classic_files_are_read(void **state UNUSED)
{
    assert_string_equal(
        reread_text(CLASSIC).text,
        "T: 4242\n#: thread tid=4242\n"
        "#: mapping\nM: b74b3000-b760f000 r-xp 00000000 09:00 9593032 /lib/libc-2.9.so\n"
        "E: t=1300000000.000123;p=4242;sc=162;r_eax=fffffdfc;r_oeax=a2\tb7fe1424 b7550a10 *+ "
        "8048512\n"
        "E: t=1300000000.005123;p=0\tb7fe1424 * b7550a10 *\n");
    assert_string_equal(syscall_name(MACHINE_I386, 162), "nanosleep");
    assert_contains(reread_text("E: r_eflags=2;r_oeax=ffffffff;t=1;p=2\t10\n").text,
                    ";p=2;sc=-1;r_eflags=2;r_oeax=ffffffff\t");
}

static void unknown_kinds_and_keys_are_skipped(void **state UNUSED)
{
    assert_string_equal(reread_text("#: future a b=%\n#: wake colour=red tid=7\n"
                                    "E: t=1;zz=a=b;r_xmm0=1;p=7;end=new\t10 *\n")
                            .text,
                        "#: wake tid=7\nE: t=1.000000;p=7\t10 *\n");
}

static void files_as_people_pass_them_on_read_like_the_clean_one(void **state UNUSED)
{
    static const char *const changes[] = {
        "sed 's/$/\\r/'",
        "sed 's/$/\\r\\r/'",
        "tr '\\n' '\\r'",
        "sed G",
        "sed 's/$/  /; s/^/    /'",
        "expand",
        "sed '1s/^/\\xef\\xbb\\xbf/'",
        "iconv -t UTF-16",
        "sed 's/$/\\r/' | iconv -t UTF-16LE",
        "sed '1s/^/\\xef\\xbb\\xbf/' | iconv -f UTF-8 -t UTF-16BE",
        "sed '1i ann@db1:~$ cat run.smp'",
        "sed '1i [root@db1 tmp]# cat run.smp'",
        "sed '1i PS C:\\\\Users\\\\ann> type run.smp'",
        "(cat; printf 'ann@db1:~$ ')",
        "(cat; head -c 300000 /dev/zero)",
        "gzip",
        "zstd",
        "iconv -t UTF-16 | gzip",
        "split -l 2 --filter=gzip",
        "split -l 2 --filter=zstd",
        "(gzip; head -c 512 /dev/zero)",
    };
    write_text("clean", CLASSIC);
    const char *expected = reread_file("clean").text;
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        run_ok("cat clean | %s >changed", changes[i]);
        struct reread read = reread_file("changed");
        if (strcmp(read.text, expected) != 0 || *read.error || *read.warning)
            test_fail("after %s: %s%s\n%s", changes[i], read.error, read.warning, read.text);
        DESTROY(lines) struct lines *lines = NULL;
        bool recognised = false;
        require(!lines_open("changed", &lines) && !reader_recognises(lines, &recognised));
        require(recognised);
    }
}

static void mistakes_name_the_line_and_the_cause(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"X: 1", "unknown kind of line: \"X: 1\""},
        {"ann@db1:~$ ls", "pasted shell prompt"},
        {"psample: 12 samples", "keep stderr apart"},
        {"T: 12a", "\"12a\" is not a thread id"},
        {"M: 2000-1000 r-xp 0 0:0 0", "ends before it starts"},
        {"M: 1000-2000 rxp 0 0:0 0", "expected permissions"},
        {"E: p=1\t10", "has no time"},
        {"E: t=1;p=1", "no tab"},
        {"E: t=1,5\t10", "\"t=1,5\" is not a time"},
        {"E: 12:00\t10", "\"12:00\" is not a time"},
        {"E: t=1;p=-4\t10", "\"p=-4\" is not a thread id"},
        {"E: t=1;oops\t10", "\"oops\" is neither"},
        {"E: t=1;r_rip=1;r_rsp=xy\t10", "\"r_rsp=xy\" is not a register's value"},
        {"E: t=1;n=1000000001\t10", "limit of 1000000000"},
        {"E: t=1\t10 2g 30", "\"2g\" in the stack"},
        {"E: t=1\t10000000000000000", "is not a hex address"},
        {"E: t=1;k=2\t10", "k= is not"},
        {"E: t=1;i=0,1\t10", "i= is not"},
        {"#: thread tid=x", "bad tid in the thread record"},
        {"#: thread name=a%2", "bad name"},
        {"#: thread name=a%00", "bad name"},
        {"#: round n=1000000001", "limit of 1000000000"},
        {"#: mapping build_id=abc", "pairs of hex digits"},
        {"#: code_name start=1", "has no name"},
        {"#: header version=2", "use a newer psample"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *error = reread_text(test_format("T: 1\n\n%s\nT: 2\n", cases[i][0])).error;
        assert_matches(error, "^in:3: ");
        assert_contains(error, cases[i][1]);
    }
    assert_contains(reread_text("hello").error, "in:1: not a recording");
    assert_contains(reread_bytes("\177ELF\2\1\1\0\0", 9).error, "in:1: a NUL byte");
    assert_contains(reread_bytes("T: 1\nT\0: 2\n", 11).error, "in:2: a NUL byte");
    assert_contains(reread_text("BZh91AY&SY").error, "packed with bzip2");
}

static void skipped_registers_are_still_checked(void **state UNUSED)
{
    const char text[] = "E: t=1;s=R;r_rax=1;r_rsp=1x\t10\n";
    DESTROY(lines) struct lines *lines = lines_from_memory("in", text, strlen(text));
    DESTROY(reader) struct reader *reader = reader_create(lines, READER_SKIP_REGISTERS);
    const struct record *record;
    DESTROY(error) struct error *error = reader_next(reader, &record);
    require(error);
    assert_contains(error->message, "r_rsp=1x");
}

static void limits_are_named(void **state UNUSED)
{
    run_ok("(printf 'E: t=1\\t'; yes 1 | head -n %d | tr '\\n' ' '; echo) >deep",
           STACK_FRAME_LIMIT + 1);
    assert_contains(reread_file("deep").error, "deep:1: the stack has more than the limit");
    run_ok("yes | tr -d '\\n' | head -c 17000000 | zstd >long");
    assert_contains(reread_file("long").error, "long:1: the line is longer than the limit of 16");
    run_ok("printf '#%%0999999d\\n' 0 >one; cat one one one one | zstd >four; "
           "for i in 1 2 3 4 5 6 7 8 9 10; do cat four four >more; mv more four; done");
    assert_contains(reread_file("four").error, "more than 1000 times its compressed size");
}

static void cut_and_damaged_streams_give_what_came_before(void **state)
{
    const char *tool = *state;
    run_ok("seq 100000 | sed 's/.*/#: wake tid=&/' | %s >whole", tool);
    run_ok("head -c $(($(wc -c <whole) * 3 / 4)) whole >cut; (cat whole; echo junk junk) >damaged");
    struct reread whole = reread_file("whole"), cut = reread_file("cut");
    assert_int_equal(whole.record_count, 100000);
    assert_string_equal(cut.error, "");
    assert_contains(cut.warning, "cut short");
    assert_in_range(cut.record_count, 10000, 99999);
    assert_memory_equal(cut.text, whole.text, strlen(cut.text));
    assert_contains(reread_file("damaged").error,
                    test_format("damaged: after line 100000: the %s data is damaged", tool));
}

static void lines_are_handed_over_as_they_arrive(void **state UNUSED)
{
    int ends[2];
    require(pipe(ends) == 0);
    DESTROY(lines) struct lines *lines = NULL;
    require(!lines_open(test_format("/proc/self/fd/%d", ends[0]), &lines));
    DESTROY(reader) struct reader *reader = reader_create(lines, 0);
    const struct record *record;
    bool recognised = false;
    alarm(TEST_TIMEOUT_SECONDS);
    require(dprintf(ends[1], "#: wake tid=1\n#: wake") > 0);
    require(!reader_recognises(lines, &recognised) && recognised);
    require(!reader_next(reader, &record) && record->wake.tid == 1);
    require(dprintf(ends[1], " tid=2\n") > 0);
    require(!reader_next(reader, &record) && record->wake.tid == 2);
    close(ends[1]);
    require(!reader_next(reader, &record) && !record);
    alarm(0);
    close(ends[0]);
}

static void nul_bytes_can_be_tolerated(void **state UNUSED)
{
    DESTROY(lines) struct lines *lines = lines_from_memory("in", "ab\0\0c\nd\n", 8);
    struct line line;
    lines_tolerate_nul(lines);
    require(!lines_next(lines, &line) && strcmp(line.text, "ab\032\032c") == 0);
    require(!lines_next(lines, &line) && strcmp(line.text, "d") == 0);
}

static void other_input_is_not_taken_for_a_recording(void **state UNUSED)
{
    static const char *const others[] = {"execve(\"/bin/ls\") = 0\n", "$ strace ls\nbrk(0) = 1\n",
                                         "# note\n12 10:00:00 close(3) = 0", "hello"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        DESTROY(lines) struct lines *lines = lines_from_memory("in", others[i], strlen(others[i]));
        bool recognised = true;
        require(!reader_recognises(lines, &recognised) && !recognised);
    }
    assert_false(line_is_shell_prompt("write(1, \"$ \", 2) = 2"));
    assert_false(line_is_shell_prompt("[pid 7] <... read resumed> \"a\", 1) = 1"));
    assert_false(line_is_shell_prompt("read(3</dev/tty>,  <unfinished ...>"));
}

static void utf16_keeps_characters_beyond_the_first_plane(void **state UNUSED)
{
    run_ok("yes '#: note topic=é€😀' | head -n 20000 >clean; iconv -f UTF-8 -t UTF-16 clean >wide");
    assert_string_equal(reread_file("wide").text, read_text("clean"));
}

static void unpaired_surrogates_are_replaced(void **state UNUSED)
{
    static const char wide[] = "a\0b\0\0\xd8"
                               "c\0\0\xdc\n\0";
    DESTROY(lines) struct lines *lines = lines_from_memory("in", wide, sizeof wide - 1);
    struct line line;
    require(!lines_next(lines, &line));
    assert_string_equal(line.text, "ab\ufffdc\ufffd");
}

static void maps_lines_are_parsed(void **state UNUSED)
{
    struct mapping mapping;
    const char *cause;
    char spaced[] = "7f00-8f00 r-xs 00001000 fd:01 42     /opt/my app/a\\012b (deleted)";
    require(mapping_parse(spaced, &mapping, &cause));
    assert_string_equal(mapping.path, "/opt/my app/a\nb");
    require(mapping.start == 0x7f00 && mapping.end == 0x8f00 && mapping.offset == 0x1000);
    require(mapping.device_major == 0xfd && mapping.device_minor == 1 && mapping.inode == 42);
    require(mapping.deleted && mapping.shared && mapping.executable && !mapping.writable);
    char anonymous[] = "1000-2000 rw-p 00000000 00:00 0 ";
    require(mapping_parse(anonymous, &mapping, &cause) && !*mapping.path);
    char special[] = "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0    [vsyscall]";
    require(mapping_parse(special, &mapping, &cause) && !mapping_has_file(&mapping));
    assert_string_equal(mapping.path, "[vsyscall]");
}

static void numbers_have_their_names(void **state UNUSED)
{
    assert_string_equal(syscall_name(MACHINE_X86_64, SYS_futex), "futex");
    assert_int_equal(syscall_number(MACHINE_X86_64, "epoll_pwait2"), SYS_epoll_pwait2);
    assert_int_equal(syscall_number(MACHINE_I386, "futex_time64"), 422);
    assert_int_equal(syscall_number(MACHINE_X86_64, "socketcall"), NO_SYSCALL);
    assert_null(syscall_name(MACHINE_X86_64, 400));
    assert_null(syscall_name(MACHINE_X86_64, -1));
    assert_null(syscall_name(MACHINE_UNKNOWN, 0));
    for (int number = 1; number <= EHWPOISON; number++) {
        const char *expected = strerrorname_np(number);
        if (expected)
            assert_string_equal(errno_name(number), expected);
    }
    assert_string_equal(errno_name(516), "ERESTART_RESTARTBLOCK");
    assert_string_equal(signal_name(SIGSYS), "SIGSYS");
    assert_string_equal(signal_name(34), "SIGRT_2");
    assert_null(signal_name(-1));
}

static void assert_documented(const char *section, const char *word)
{
    assert_matches(section, test_format("(^\\.BI? |\\\\fB)%s(=|$| |\\\\f)", word));
}

static void the_manual_specifies_every_kind_key_and_word(void **state UNUSED)
{
    const char *manual = read_text(source_path("man/psample.5"));
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        const struct schema *schema = schema_of(kind);
        if (!schema->name)
            continue;
        const char *start = strstr(manual, test_format("\n.SS %s\n", schema->name));
        if (!start)
            test_fail("man/psample.5 has no section for %s", schema->name);
        char *section = test_format("%.*s", (int)(strstr(start + 1, "\n.S") - start), start);
        for (const struct field *field = schema->fields;
             field < schema->fields + schema->field_count; field++) {
            assert_documented(section, field->key);
            bool as_in_wait = kind != RECORD_WAIT && (field->words == wait_kind_words ||
                                                      field->words == wait_access_words);
            for (size_t i = 0; field->words && field->words[i] && !as_in_wait; i++)
                assert_documented(section, field->words[i]);
        }
    }
    for (enum stack_end end = STACK_END_UNKNOWN; end < STACK_END_COUNT; end++)
        assert_documented(manual, stack_end_name(end));
}

static void the_manuals_example_is_a_recording(void **state UNUSED)
{
    const char *example = run_ok("sed -n '/^.nf/,/^.fi/p' %s | grep -v '^\\.' | "
                                 "sed 's/<TAB>/\\t/; s/\\\\-/-/g'",
                                 source_path("man/psample.5"));
    assert_contains(example, "#: totals");
    assert_string_equal(reread_text(example).text, example);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(classic_files_are_read),
        TEST(unknown_kinds_and_keys_are_skipped),
        TEST(files_as_people_pass_them_on_read_like_the_clean_one),
        TEST(mistakes_name_the_line_and_the_cause),
        TEST(skipped_registers_are_still_checked),
        TEST(limits_are_named),
        TEST_CASE("cut_gzip", cut_and_damaged_streams_give_what_came_before, "gzip"),
        TEST_CASE("cut_zstd", cut_and_damaged_streams_give_what_came_before, "zstd"),
        TEST(lines_are_handed_over_as_they_arrive),
        TEST(nul_bytes_can_be_tolerated),
        TEST(other_input_is_not_taken_for_a_recording),
        TEST(utf16_keeps_characters_beyond_the_first_plane),
        TEST(unpaired_surrogates_are_replaced),
        TEST(maps_lines_are_parsed),
        TEST(numbers_have_their_names),
        TEST(the_manual_specifies_every_kind_key_and_word),
        TEST(the_manuals_example_is_a_recording),
    };
    return RUN_TESTS(tests);
}
