/* The source and disasm views, and which files a report may show. */
#include "tests/support/scripted.h"

#define REPORT "psample-report --no-debuginfod "
#define SOURCE REPORT "--format source "
#define DISASM REPORT "--format disasm "

static int line_of(const char *marker)
{
    return source_line_of(SELF_RECORDING_SOURCE, marker);
}

static void hits_belong_to_the_innermost_line(UNUSED void **state)
{
    scripted_self_recording("");
    struct run run = run_shell(SOURCE "self.smp");
    assert_int_equal(run.status, 0);
    assert_matches(run.out, "^0000040     SAMPLE\\(40, 11\\); /\\* in mix \\*/$");
    assert_matches(run.out, "^0000020     SAMPLE\\(20, 11\\);");
    assert_matches(run.out, "^ {8}    mix\\(\\);");
    assert_matches(run.out, "^ {8}#include <execinfo.h>$");
    assert_contains(run.out, "self_recording.c: 75 hits (75.0%) on 4 lines, in self_recording\n");
    assert_true(strstr(run.out, "self_recording.c:") < strstr(run.out, "table.c:"));
    assert_lacks(run.out, "\x1b");
    assert_lacks(run.out, "@@");

    assert_contains(run.out,
                    "table.c: 15 hits (15.0%) on 1 line, in self_recording [source not found]\n"
                    "0000015 line 3 in elsewhere\n");
    assert_contains(run.err, "--source-map");
    assert_contains(run.out, "Total: 100 hits\n");
    assert_matches(run.out, "^  90 +90.0%  on known lines$");
    assert_matches(
        run.out,
        "^  7 +7.0%  with unknown source in self_recording \\(build-id " SELF_RECORDING_BUILD_ID
        "\\)$");
    assert_matches(run.out, "^  3 +3.0%  unknown$");
}

static void inclusive_credits_each_call_site_once(UNUSED void **state)
{
    scripted_self_recording("");
    char *out = run_ok(SOURCE "--inclusive self.smp");
    assert_matches(out, "^0000040 +mix\\(\\);");
    assert_matches(out, "^0000060 +crunch\\(\\);");
    assert_matches(out, "^0000010 +descend\\(depth - 1\\);");
    assert_contains(out, "self_recording.c: 90 hits");
}

static void regions_merge_where_they_touch(UNUSED void **state)
{
    scripted_self_recording("");
    int mix = line_of("/* in mix */"), crunch = line_of("/* in crunch */");
    assert_int_equal(crunch - mix, 6);
    char *apart = run_ok(SOURCE "-w 2 self.smp");
    assert_contains(apart,
                    test_format("@@ hits on line %d (lines %d-%d) @@\n", mix, mix - 2, mix + 2));
    assert_lacks(apart, "execinfo");
    assert_contains(run_ok(SOURCE "-w 3 self.smp"),
                    test_format("@@ hits on lines %d, %d (lines %d-%d) @@\n", mix, crunch, mix - 3,
                                crunch + 3));
    assert_contains(run_ok(SOURCE "-w 0 self.smp"),
                    test_format("(lines %d-%d) @@\n0000040 ", mix, mix));
}

static void heat_is_coloured_only_on_a_terminal(UNUSED void **state)
{
    scripted_self_recording("");
    char *out = run_ok("env -u NO_COLOR TERM=xterm script -qec '" SOURCE
                       "-w 0 self.smp' /dev/null </dev/null");
    assert_matches(out, "\x1b\\[[0-9;]*31m0000040 ");
    assert_matches(out, "\x1b\\[[0-9;]*33m0000005 ");
    assert_matches(run_ok("NO_COLOR=1 script -qec '" SOURCE "-w 0 self.smp' /dev/null </dev/null"),
                   "^0000040 ");
}

static void module_narrows_it(UNUSED void **state)
{
    scripted_self_recording("");
    assert_contains(run_ok(SOURCE "--module 5e1f0011 self.smp"), "0000040 ");
    struct run other = run_shell(SOURCE "--module 'libc*' self.smp");
    assert_lacks(other.out, "0000040 ");
    assert_matches(other.out, "^  97 +97.0%  in modules that --module leaves out$");
    assert_contains(other.err, "no hits in a module");
}

static void mapped_sources_are_read_as_they_come(UNUSED void **state)
{
    char *program = scripted_self_recording("-DELSEWHERE='\"/build/gen/table.c\"'");
    run_ok("mkdir -p here/gen");
    write_text("here/gen/table.c", "\xef\xbb\xbf"
                                   "one\r\n\ttwo \x1b[2J\r\nthree");
    run_ok("touch -r '%s' here/gen/table.c", program);
    struct run run = run_shell(SOURCE "--source-map /other=x --source-map /build=here self.smp");
    assert_contains(run.out, "\n        one\n        \ttwo \\x1b[2J\n0000015 three\n");
    assert_lacks(run.err, "table.c is newer");
    assert_contains(run_ok(SOURCE "--source-map /build/ge=here/ge self.smp"), "[source not found]");

    write_text("here/gen/table.c", "only\n");
    run_ok("touch -r '%s' -d '+1 hour' here/gen/table.c", program);
    run = run_shell(SOURCE "--source-map /build=here self.smp");
    assert_contains(run.err, "/build/gen/table.c is newer than self_recording");
    assert_contains(run.out, "0000015 line 3 (past the end of the file) in elsewhere\n");
}

static void a_folder_gets_a_file_for_each_source(UNUSED void **state)
{
    scripted_self_recording("");
    char *out = run_ok(SOURCE "-o out/put self.smp");
    assert_contains(out, "self_recording.c: 75 hits");
    assert_lacks(out, "0000040");
    char *file = test_format("out/put/profile-" SELF_RECORDING_BUILD_ID "%s",
                             source_path(SELF_RECORDING_SOURCE));
    assert_matches(read_text(file), "^0000040 +SAMPLE");
    run_ok("cut -c 9- '%s' | cmp - \"$SOURCE/" SELF_RECORDING_SOURCE "\"", file);
}

static void write_with_sources(const char *const *files, unsigned count)
{
    struct scripted script = scripted_begin("named.smp", "app", NULL);
    scripted_thread(&script, SCRIPTED_PID, "app");
    for (unsigned i = 0; i < count; i++) {
        scripted_function(&script, i + 1, "work", files[i], 1);
        scripted_round(&script);
        scripted_sample(&script, SCRIPTED_PID, 'R', STACK(i + 1));
    }
    scripted_end(&script);
}

static void nothing_is_written_outside_the_folder(UNUSED void **state)
{
    const char *files[] = {"../../up.c", "/a/../../../b.c",         "/same.c", "same.c", "..",
                           "/",          test_format("%0300d.c", 0)};
    write_with_sources(files, 7);
    run_ok("mkdir -p top/out/profile-abcd && echo kept >victim && ln -s ../../../victim "
           "top/out/profile-abcd/same.c");
    run_ok(SOURCE "-o top/out named.smp");
    assert_string_equal(
        run_ok("find . -type f ! -path './top/out/profile-abcd/*' ! -path './.*' | sort"),
        "./named.smp\n./victim\n");
    assert_string_equal(run_ok("cat victim; find top -type f | wc -l"), "kept\n7\n");

    run_ok("rm -r top/out/* && mkdir aside && ln -s ../../aside top/out/profile-abcd");
    struct run run = run_shell(SOURCE "-o top/out named.smp");
    assert_int_equal(run.status, 1);
    assert_contains(run.err, "a link or a file stands where a folder is needed");
    assert_string_equal(run_ok("ls aside"), "");
}

static void a_recording_cannot_ask_for_any_file(UNUSED void **state)
{
    run_ok("echo SECRET >id_rsa && cp id_rsa settings.py && ln -s id_rsa link.c && mkfifo pipe.c &&"
           " printf 'SECRET\\0' >binary.c && { echo shown; seq 20; echo distant; } >real.c");
    const char *files[] = {"id_rsa", "settings.py", "link.c", "pipe.c", "binary.c", "real.c"};
    write_with_sources(files, 6);
    char *source = run_ok(SOURCE "named.smp");
    assert_lacks(source, "SECRET");
    assert_contains(source, "0000001 shown\n");
    assert_int_equal(count_occurrences(source, "text withheld"), 3);

    struct run html = run_shell(REPORT "--format html named.smp");
    assert_lacks(html.out, "SECRET");
    assert_contains(html.out, "[1,\"shown\"]");
    assert_lacks(html.out, "distant");
    assert_contains(html.err, "the page holds 7 lines of 1 source file");
    assert_contains(run_ok(REPORT "--format html -w 30 named.smp"), "distant");
    assert_lacks(run_ok(REPORT "--format html --no-source named.smp"), "\"shown\"");
}

static void only_the_user_sees_an_oddly_named_source(UNUSED void **state)
{
    scripted_self_recording("-DELSEWHERE='\"/build/table.txt\"'");
    write_text("table.txt", "1\n2\nGENERATED\n");
    assert_contains(run_ok(SOURCE "--source-map /build=. self.smp"), "0000015 GENERATED");
    assert_lacks(run_ok(REPORT "--format html --source-map /build=. self.smp"), "GENERATED");
}

static void events_are_grouped_by_build_id(UNUSED void **state)
{
    scripted_self_recording("");
    /* Three samples move into the kernel, from the line that they were on. */
    run_ok("sed -e 's/event=wall interval=0.01/event=page-faults period=1 machine_wide=1/' -e "
           "'s/s=S;sc=0/s=R/'"
           " -e '/^E: t=1700000000.0[012]0000/s/\\t/;ik=1;k=1;i=1\\tffffffff81000000 /' self.smp "
           ">faults.smp");
    char *out = run_ok(SOURCE "-w 0 faults.smp");
    assert_contains(out, "== self_recording (build-id " SELF_RECORDING_BUILD_ID
                         "): 97 hits (97.0%) ==\n");
    assert_contains(out, "0000040 ");
    assert_contains(out, "Hits of page-faults: 94 user, 3 kernel, 3 unknown\n");
}

static void instructions_have_hits_lines_and_targets(UNUSED void **state)
{
    scripted_self_recording("");
    char *out = run_ok(DISASM "self.smp");
    assert_ptr_equal(strstr(out, "crunch: 60 hits (60.0%), in self_recording"), out);
    assert_matches(out, "^0000040 +[0-9a-f]+:  nop$");
    assert_matches(out, "^0000020 +[0-9a-f]+:  nop$");
    assert_contains(out, test_format("; self_recording.c:%d (mix, inlined)  SAMPLE(40, 11);",
                                     line_of("/* in mix */")));
    assert_matches(out, "^ {8} +[0-9a-f]+:  callq? +0x[0-9a-f]+ <emit>$");
    assert_matches(out, "  jmp +0x[0-9a-f]+ <crunch\\+0x[0-9a-f]+>$");
    assert_contains(out, "Total: 100 hits, 97 of them above\n");
    assert_lacks(run_ok(DISASM "-w 0 self.smp"), "call");
}

static void a_long_function_is_cut_to_its_hits(UNUSED void **state)
{
    scripted_self_recording("");
    char *out = run_ok(DISASM "--focus elsewhere self.smp");
    assert_contains(out, "; only around its hits");
    assert_int_equal(count_occurrences(out, "int3"), 8);
    assert_int_equal(count_occurrences(run_ok(DISASM "--focus elsewhere -w 2000 self.smp"), "int3"),
                     1200);
}

static void undecodable_bytes_do_not_derail_it(UNUSED void **state)
{
    scripted_self_recording("");
    char *out = run_ok(DISASM "--focus odd_bytes self.smp");
    assert_matches(out, "\\.byte +0x06");
    assert_matches(out, "^0000005 +[0-9a-f]+:  nop$");
    assert_contains(out, "<emit>");
    assert_lacks(out, "crunch");
}

static void focus_shows_a_caller(UNUSED void **state)
{
    scripted_self_recording("-fno-plt");
    char *out = run_ok(DISASM "--focus '^main$' --inclusive self.smp");
    assert_matches(out, "^0000060 .*<crunch>$");
    assert_matches(out, "call.*%rip.* <perror>$");
    assert_contains(run_shell(DISASM "--focus '^main$' self.smp").err, "--inclusive");
}

static void without_the_binary_addresses_are_listed(UNUSED void **state)
{
    write_with_sources((const char *[]){"a.c"}, 1);
    assert_matches(run_ok(DISASM "named.smp"), "^0000001 +10:  work at a.c:1$");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(hits_belong_to_the_innermost_line),
        TEST(inclusive_credits_each_call_site_once),
        TEST(regions_merge_where_they_touch),
        TEST(heat_is_coloured_only_on_a_terminal),
        TEST(module_narrows_it),
        TEST(mapped_sources_are_read_as_they_come),
        TEST(a_folder_gets_a_file_for_each_source),
        TEST(nothing_is_written_outside_the_folder),
        TEST(a_recording_cannot_ask_for_any_file),
        TEST(only_the_user_sees_an_oddly_named_source),
        TEST(events_are_grouped_by_build_id),
        TEST(instructions_have_hits_lines_and_targets),
        TEST(a_long_function_is_cut_to_its_hits),
        TEST(undecodable_bytes_do_not_derail_it),
        TEST(focus_shows_a_caller),
        TEST(without_the_binary_addresses_are_listed),
    };
    return RUN_TESTS(tests);
}
