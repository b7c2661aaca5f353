/* Frames that tail calls took off the stack. gdb recovers them too, and is the oracle. */
#include "base/text.h"
#include "tests/support/hang_report.h"
#include "tests/support/host.h"

static pid_t start(const char *compiler)
{
    const char *source = source_path("fixtures/programs/tail_calls.c");
    run_ok("%s -D_GNU_SOURCE -DLIBRARY -shared -fPIC '%s' -o libtail.so && "
           "%s -D_GNU_SOURCE -pthread '%s' -o tail_calls ./libtail.so",
           compiler, source, compiler, source);
    return start_hung("./tail_calls")->pid;
}

/* "lock:31* simple:95", with a star on those that are recovered. */
static char *own_frames(json_object *report, const char *thread, bool with_lines)
{
    json_object *frames = report_value(report_thread(report, thread), "frames");
    char *text = test_format("%s", "");
    for (size_t i = 0; i < json_object_array_length(frames); i++) {
        json_object *frame = json_object_array_get_idx(frames, i);
        if (text_ends_with(report_text(frame, "file"), "/tail_calls.c"))
            text = test_format("%s%s%s%s%s", text, *text ? " " : "", report_text(frame, "function"),
                               with_lines ? test_format(":%s", report_text(frame, "line")) : "",
                               report_value(frame, "recovered") ? "*" : "");
    }
    return text;
}

static void assert_frames(json_object *report)
{
    assert_string_equal(own_frames(report, "simple", false), "lock* simple");
    assert_string_equal(own_frames(report, "chain", false), "lock* wait_here second* first* chain");
    assert_string_equal(own_frames(report, "ambiguous", false), "lock* wait_here ambiguous");
    assert_string_equal(own_frames(report, "indirect", false), "lock* wait_here indirect");
    assert_string_equal(own_frames(report, "library", false), "lock_in_library* library");
    assert_contains(
        own_frames(report, "simple", true),
        test_format("lock:%d*", source_line_of("fixtures/programs/tail_calls.c", "line:lock")));
}

static json_object *look(pid_t pid)
{
    return report_parse(run_ok("psample --dump --json -d 0.05 -o tail.smp -p %d", pid));
}

static void sure_frames_are_recovered(void **state)
{
    assert_frames(look(start(*state)));
}

static void they_are_those_of_gdb(UNUSED void **state)
{
    if (run_shell("gdb -nx -batch -ex 'python pass'").status != 0)
        test_skip("this gdb has no Python");
    pid_t pid = start("gcc -O2 -g");
    json_object *report = look(pid);
    write_text("frames.py",
               "for thread in gdb.selected_inferior().threads():\n"
               "    thread.switch()\n"
               "    frame, words = gdb.newest_frame(), []\n"
               "    while frame:\n"
               "        place = frame.find_sal()\n"
               "        if place.symtab and place.symtab.filename.endswith('/tail_calls.c'):\n"
               "            star = '*' * (frame.type() == gdb.TAILCALL_FRAME)\n"
               "            words.append(f'{frame.name()}:{place.line}{star}')\n"
               "        frame = frame.older()\n"
               "    print(f'<{thread.name}>', *words, '.')\n");
    const char *oracle =
        run_ok("gdb -nx -batch -iex 'set debuginfod enabled off' -p %d -x frames.py", pid);
    for (char *names = test_format("simple chain ambiguous indirect library"), *name;
         (name = strsep(&names, " "));)
        assert_contains(oracle, test_format("<%s> %s .", name, own_frames(report, name, true)));
}

static void they_are_marked_and_survive_symbolizing(UNUSED void **state)
{
    look(start("gcc -O2 -g"));
    const char *folded = run_ok("psample-report --format folded tail.smp");
    assert_contains(folded, "chain;first;second;wait_here;lock;");
    run_ok("psample-report --symbolize -o once.smp tail.smp && rm tail_calls libtail.so && "
           "psample-report --store none --symbolize -o twice.smp once.smp");
    assert_string_equal(run_ok("psample-report --store none --format folded twice.smp"), folded);
    assert_frames(
        report_parse(run_ok("psample-report --store none --format hang --json twice.smp")));
    assert_matches(run_ok("psample-report --store none --format hang twice.smp"),
                   "lock at tail_calls.c:[0-9]+ \\(recovered tail call\\)");
}

#define BUILD(compiler) HANG_CASE("recovered after " compiler, sure_frames_are_recovered, compiler)

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef __aarch64__ /* there, gcc does not say where a call through the GOT leads */
        BUILD("gcc -O2 -gdwarf-4"),
#else
        BUILD("gcc -O2 -gdwarf-4 -fno-plt"),
#endif
        BUILD("gcc -O2 -g -gsplit-dwarf" PROTECT_BRANCHES),
        BUILD("clang -O2 -g"),
        HANG_TEST(they_are_those_of_gdb),
        HANG_TEST(they_are_marked_and_survive_symbolizing),
    };
    return RUN_TESTS(tests);
}
