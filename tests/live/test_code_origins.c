/* Code that is not simply mapped from the start of an ELF file as its linker wrote it. */
#include "sampler/target/space/code.h"
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#include <unistd.h>

#define MOVED_STACK ";main;outer;inner;tip;"
#define ARCHIVE_STACK ";main;inside;plugin_run;one;inside;plugin_run;two;inside;"

static struct child *start_blocked(const char *command)
{
    setenv("XDG_CACHE_HOME", run_ok("printf %%s \"$PWD/cache\""), 1);
    struct child *target = child_start("%s", command);
    child_expect(target, "ready");
    WAIT_UNTIL(thread_state(target->pid) == 'S');
    return target;
}

static char *stacks_of(const struct child *target)
{
    run_ok("psample -q -p %d -s 2 -o run.smp", target->pid);
    return folded_stacks("run.smp");
}

static struct child *start_moved(const char *how, const char *options)
{
    const char *build = test_format("gcc -O2 -D_GNU_SOURCE -fno-toplevel-reorder %s", options);
    return start_blocked(test_format("%s %s", fixture_build("moved_code.c", build), how));
}

struct move {
    const char *how, *options;
};

static void moved_code_keeps_its_names(void **state)
{
    const struct move *move = *state;
    assert_contains(stacks_of(start_moved(move->how, move->options)), MOVED_STACK);
    require_whole_stacks("run.smp", 1);
    assert_int_equal(tally_stacks("run.smp").guessed, 0);
}

static void moved_code_is_found_on_an_old_kernel(UNUSED void **state)
{
    struct child *target = start_moved("all", "");
    struct unwind_rig rig;
    unwind_rig_init(&rig, target->pid, NULL);
    rig.cache->lacks_map_query = true;
    DESTROY(snapshot) struct snapshot *snapshot = unwind_rig_blocked(&rig, target->pid);
    assert_int_equal(unwind_rig_run(&rig, UNWINDER_CFI, snapshot).stack.end, STACK_WHOLE);
    assert_matches(buffer_string(&rig.records), "^M: .* r-xp .*moved_code");
    unwind_rig_deinit(&rig);
}

static void other_bytes_get_no_name(UNUSED void **state)
{
    char *stacks = stacks_of(start_moved("patched", "-fno-omit-frame-pointer"));
    assert_contains(stacks, ";outer;");
    assert_lacks(stacks, "inner");
}

static void code_that_is_replaced_loses_its_name(void **state)
{
    struct child *target = start_moved(*state, "-fno-omit-frame-pointer");
    struct unwind_rig rig;
    unwind_rig_init(&rig, target->pid, NULL);
    DESTROY(snapshot) struct snapshot *before = unwind_rig_blocked(&rig, target->pid);
    struct call_stack stack = unwind_rig_run(&rig, UNWINDER_CFI, before).stack;
    enum { INNER_FRAME = 2, OUTER_FRAME };
    require(stack.frame_count > OUTER_FRAME);
    uint64_t inner = stack.frames[INNER_FRAME].address, outer = stack.frames[OUTER_FRAME].address;
    assert_non_null(space_find_code(rig.space, inner, true).present->module);

    child_send(target, "x");
    child_expect(target, "ready");
    WAIT_UNTIL((space_begin_sample(rig.space, clock_unix()),
                !space_find_code(rig.space, inner, true).present->module));
    assert_non_null(space_find_code(rig.space, outer, true).present->module);
    unwind_rig_deinit(&rig);
}

struct archive {
    const char *options; /* for the libraries */
    const char *start;   /* what the archive begins with */
    bool is_deleted, by_ordinary_user;
};

static void libraries_in_an_archive_have_names(void **state)
{
    const struct archive *archive = *state;
    const char *build = test_format(
        "gcc -O2 -shared -fPIC -nostdlib -Wl,-Bsymbolic,-e,plugin_run %s", archive->options);
    run_ok("cp %s host && cp %s app.apk && truncate -s 64K app.apk && cat %s >>app.apk &&"
           " truncate -s 128K app.apk && cat %s >>app.apk && truncate -s 1M app.apk &&"
           " cp \"$(command -v psample)\" . && chmod -R a+rwX .",
           fixture_build("archive_host.c", "gcc -O2"), archive->start,
           fixture_build("plugin.c", test_format("%s -DNAME=one -DFRAME=16", build)),
           fixture_build("plugin.c", test_format("%s -DNAME=two -DFRAME=80", build)));
    const char *user = archive->by_ordinary_user && geteuid() == 0 ? AS_NOBODY : "";
    struct child *target = start_blocked(test_format("%s ./host app.apk 65536 131072", user));
    if (archive->is_deleted)
        run_ok("rm app.apk");
    run_ok("%s ./psample -q -p %d -s 2 -o run.smp", user, target->pid);
    require_whole_stacks("run.smp", 1);
    assert_contains(folded_stacks("run.smp"), ARCHIVE_STACK);
    assert_int_equal(count_occurrences(run_shell("find cache -type f -size -200k").out, "\n"),
                     archive->is_deleted ? 2 : 0);

    run_ok("psample-report --format symbolize -o named.smp run.smp && rm -rf app.apk cache");
    assert_contains(folded_stacks("named.smp"), ARCHIVE_STACK);
}

static void exported_names_outlast_a_removed_section(UNUSED void **state)
{
    run_ok("strip -R .note.gnu.build-id -o one.so %s",
           fixture_build("plugin.c", "gcc -O2 -shared -fPIC -Wl,--build-id -DNAME=one -DFRAME=16"));
    struct child *target =
        start_blocked(test_format("%s 0 ./one.so", fixture_build("plugin_host.c", "gcc -O2")));
    assert_contains(stacks_of(target), ";main;plugin_run;one;inside;");
}

#define MOVE(name, ...) TEST_CASE(name, moved_code_keeps_its_names, (&(struct move){__VA_ARGS__}))
#define ARCHIVE(name, ...) \
    TEST_CASE(name, libraries_in_an_archive_have_names, (&(struct archive){__VA_ARGS__}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        MOVE("some code is moved", "part", ""),
        MOVE("all code is moved", "all", ""),
        MOVE("moved with its header", "all", "-Wl,-z,noseparate-code"),
        MOVE("moved with no build-id", "all", "-no-pie -Wl,--build-id=none"),
        MOVE("moved to a memfd", "memfd", ""),
        MOVE("moved to a memfd with its header", "memfd", "-Wl,-z,noseparate-code"),
        TEST(moved_code_is_found_on_an_old_kernel),
        TEST(other_bytes_get_no_name),
        TEST_CASE("moved code is replaced", code_that_is_replaced_loses_its_name, "later"),
        TEST_CASE("mapped code is replaced", code_that_is_replaced_loses_its_name, "over"),
        ARCHIVE("libraries in an archive", "", "/dev/null", false, false),
        ARCHIVE("in an archive, with no build-id", "-Wl,--build-id=none", "/dev/null", false,
                false),
        ARCHIVE("inside a program", "", "host", false, false),
        ARCHIVE("in a deleted archive", "-Wl,--build-id=none", "/dev/null", true, false),
        ARCHIVE("in a deleted archive, for an ordinary user", "", "/dev/null", true, true),
        TEST(exported_names_outlast_a_removed_section),
    };
    return RUN_TESTS(tests);
}
