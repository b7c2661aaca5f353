/* Binaries that a report would not find by their path: deleted, replaced, or in a container. */
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#include <unistd.h>

#define PLUGIN_STACK ";main;plugin_run;one;inside;"
#define JIT_STACK ";main;jit;generated outer;generated inner;tip;"
#define CONTAINER "unshare --map-root-user --mount --pid --fork --kill-child "

static void copy_programs(const char *options)
{
    run_ok("cp %s host && cp %s one.so && cp %s two.so",
           fixture_build("plugin_host.c", test_format("gcc -O2 -g %s", options)),
           fixture_build("plugin.c",
                         test_format("gcc -O2 -shared -fPIC -DNAME=one -DFRAME=16 %s", options)),
           fixture_build("plugin.c",
                         test_format("gcc -O2 -shared -fPIC -DNAME=two -DFRAME=80 %s", options)));
    /* Both programs then keep their store in this folder. */
    setenv("XDG_CACHE_HOME", run_ok("printf %%s \"$PWD/cache\""), 1);
}

static struct child *start_blocked(const char *command)
{
    struct child *target = child_start("%s", command);
    child_expect(target, "ready");
    WAIT_UNTIL(thread_state(target->pid) == 'S');
    return target;
}

static struct run record(pid_t pid, const char *options)
{
    struct run run = run_shell("psample -q -p %d -s 2 %s -o run.smp", pid, options);
    assert_int_equal(run.status, 0);
    require_whole_stacks("run.smp", 1);
    return run;
}

static size_t stored_files(void)
{
    return count_occurrences(run_shell("find cache -type f").out, "\n");
}

static void files_that_stay_are_not_stored(UNUSED void **state)
{
    copy_programs("");
    record(start_blocked("./host 0 ./one.so")->pid, "");
    assert_int_equal(stored_files(), 0);
    assert_contains(folded_stacks("run.smp"), PLUGIN_STACK);
}

static void deleted_and_replaced_files_are_stored(void **state)
{
    copy_programs(*state);
    struct child *target = start_blocked("./host 0 ./one.so");
    run_ok("rm host && mv two.so one.so");
    record(target->pid, "");
    child_kill(target);
    assert_int_equal(stored_files(), 2);
    assert_contains(folded_stacks("run.smp"), PLUGIN_STACK);
}

static void a_file_deleted_while_recording_is_stored(UNUSED void **state)
{
    copy_programs("");
    struct child *target = start_blocked("./host 0 ./one.so");
    struct child *sampler = psample_start("-q -p %d -o run.smp", target->pid);
    WAIT_UNTIL(run_shell("grep -q ^E: run.smp").status == 0);
    run_ok("rm one.so");
    child_wait(target);
    assert_int_equal(child_wait(sampler).status, 0);
    assert_contains(folded_stacks("run.smp"), PLUGIN_STACK);
}

static void libraries_at_one_address_keep_their_names(UNUSED void **state)
{
    copy_programs("");
    struct child *target = start_blocked("./host 0 ./one.so ./two.so");
    struct child *sampler = psample_start("-q -p %d -o run.smp", target->pid);
    const char *report = "psample-report --format folded run.smp";
    WAIT_UNTIL(strstr(run_shell("%s", report).out, PLUGIN_STACK));
    assert_lacks(run_ok("%s", report), ";two;");
    child_send(target, "x");
    WAIT_UNTIL(strstr(run_shell("%s", report).out, ";main;plugin_run;two;inside;"));
    child_wait(target);
    assert_int_equal(child_wait(sampler).status, 0);
    assert_contains(folded_stacks("run.smp"), PLUGIN_STACK);
}

static void an_ordinary_user_gets_deleted_files_too(UNUSED void **state)
{
    copy_programs("");
    const char *as_user = geteuid() ? "" : "setpriv --reuid 65534 --regid 65534 --clear-groups";
    run_ok("cp \"$(command -v psample)\" . && chmod -R a+rwX .");
    struct child *target = start_blocked(test_format("%s ./host 0 ./one.so", as_user));
    run_ok("rm host && mv two.so one.so");
    run_ok("%s ./psample -q -p %d -s 2 -o run.smp", as_user, target->pid);
    child_kill(target);
    require_whole_stacks("run.smp", 1);
    assert_int_equal(tally_stacks("run.smp").guessed, 0);
    assert_contains(folded_stacks("run.smp"), PLUGIN_STACK);
}

static void the_store_is_bounded_and_can_be_turned_off(UNUSED void **state)
{
    copy_programs("");
    run_ok("head -c 2M /dev/zero >>host");
    struct child *target = start_blocked("./host 0 ./one.so");
    run_ok("rm host one.so");
    record(target->pid, "--no-store");
    assert_int_equal(stored_files(), 0);

    assert_matches(record(target->pid, "--store-limit 1").err,
                   "/host was not saved .*--store-limit");
    assert_int_equal(stored_files(), 1);
    assert_matches(read_text("run.smp"), "^#: note .*not-stored");
}

static void the_store_is_not_written_through_a_strangers_link(UNUSED void **state)
{
    test_needs_root();
    copy_programs("");
    struct child *target = start_blocked("./host 0 ./one.so");
    run_ok("rm host && mkdir elsewhere && ln -s elsewhere store && chown -h 65534 store");
    assert_contains(record(target->pid, "--store store").err, "another user's link");
    assert_string_equal(run_ok("ls -A elsewhere"), "");
}

static void record_deleted_library(const char *library, const char *recording)
{
    run_ok("cp %s live.so", library);
    struct child *target = start_blocked("./host 0 ./live.so");
    run_ok("rm live.so");
    record(target->pid, "");
    child_kill(target);
    run_ok("mv run.smp %s", recording);
}

/* The second is larger, smaller or neither, and only it has debug information. */
static void a_claimed_build_id_changes_no_other_recording(void **state)
{
    copy_programs("-Wl,--build-id=0x0123456789abcdef");
    run_ok("cp %s host && cp %s two.so && %s", fixture_build("plugin_host.c", "gcc -O2"),
           fixture_build("plugin.c", "gcc -O2 -g -shared -fPIC -DNAME=two -DFRAME=16"
                                     " -Wl,--build-id=0x0123456789abcdef"),
           (const char *)*state);
    record_deleted_library("one.so", "first.smp");
    record_deleted_library("two.so", "second.smp");
    record_deleted_library("one.so", "third.smp");
    assert_int_equal(stored_files(), 2);
    /* Only root can open a deleted library, and what is rebuilt from memory is kept apart. */
    if (geteuid() == 0)
        run_ok("cmp one.so cache/psample/store/0123456789abcdef/executable");
    assert_contains(folded_stacks("first.smp"), PLUGIN_STACK);
    assert_contains(folded_stacks("second.smp"), ";main;plugin_run;two;inside;");
    assert_contains(folded_stacks("third.smp"), PLUGIN_STACK);
}

static void a_claimed_size_takes_no_memory(void **state)
{
    enum { CLAIMED_MEGABYTES = 400 };
    const char *user = geteuid() ? "" : AS_NOBODY;
    run_ok("cp %s liar && cp \"$(command -v psample)\" . && chmod -R a+rwX .",
           fixture_build("false_sizes.c", "gcc -O2"));
    struct child *target = start_blocked(
        test_format("%s ./liar code %d %s", user, CLAIMED_MEGABYTES, (const char *)*state));
    struct run run =
        run_shell("%s ./psample -q -p %d -s 2 --no-store -o run.smp", user, target->pid);
    assert_int_equal(run.status, 0);
    assert_in_range(run.peak_memory >> 20, 1, CLAIMED_MEGABYTES / 2);
}

/* Returns the pid that the command has outside. */
static pid_t start_contained(const char *script, struct child **container)
{
    if (run_shell(CONTAINER "mount -t tmpfs none /tmp").status != 0)
        test_skip("no namespaces here");
    *container = child_start(CONTAINER "sh -ec '%s'", script);
    child_expect(*container, "ready");
    pid_t outer = (*container)->pid;
    pid_t pid = (pid_t)strtol(
        run_ok("grep -l '^PPid:.%d$' /proc/[0-9]*/status | cut -d/ -f3", outer), NULL, 10);
    WAIT_UNTIL(thread_state(pid) == 'S');
    return pid;
}

static void a_container_is_read_with_its_own_files(UNUSED void **state)
{
    copy_programs("");
    /* Outside, the same paths name other files. */
    run_ok("mkdir app && cp two.so app/one.so && cp two.so app/host &&"
           " objcopy --only-keep-debug host host.debug && strip host &&"
           " objcopy --add-gnu-debuglink=host.debug host");
    struct child *container;
    pid_t pid = start_contained("mount -t tmpfs none app; mv host host.debug one.so app;"
                                " exec app/host 0 app/one.so",
                                &container);
    record(pid, "");
    child_kill(container);
    assert_contains(folded_stacks("run.smp"), PLUGIN_STACK);
}

static void a_perf_map_is_found_inside_the_namespaces(UNUSED void **state)
{
    run_ok("cp %s shapes", fixture_build("stack_shapes.c", "gcc -O2"));
    struct child *container;
    pid_t pid =
        start_contained("mount -t tmpfs none /tmp; PERF_MAP=1 exec ./shapes jit block", &container);
    record(pid, "--no-store");
    child_kill(container);
    assert_contains(folded_stacks("run.smp"), JIT_STACK);
}

static void a_perf_map_leads_nowhere_else(void **state)
{
    run_ok("cp %s shapes && echo '1000 10 secret' >secret",
           fixture_build("stack_shapes.c", "gcc -O2"));
    struct child *container;
    const char *script = "mkdir hidden; mv secret hidden; mount -t tmpfs none hidden;"
                         " mount -t tmpfs none /tmp;";
    pid_t pid = start_contained(
        test_format("%s %s; exec ./shapes jit block", script, (const char *)*state), &container);
    record(pid, "--no-store");
    assert_lacks(read_text("run.smp"), "secret");
}

struct late_map {
    const char *afterwards; /* a command on $map */
    bool is_read;
};

static void a_perf_map_is_judged_by_age_and_owner(void **state)
{
    const struct late_map *late = *state;
    if (strstr(late->afterwards, "chown"))
        test_needs_root();
    struct child *target =
        start_blocked(test_format("%s jit block", fixture_build("stack_shapes.c", "gcc -O2")));
    test_defer("rm -f /tmp/perf-%d.map", target->pid);
    struct child *sampler = psample_start("-q -p %d -o run.smp", target->pid);
    WAIT_UNTIL(run_shell("grep -q ^E: run.smp").status == 0);
    run_ok("map=/tmp/perf-%d.new; echo '1000 10 late_name' >$map && %s && mv $map /tmp/perf-%d.map",
           target->pid, late->afterwards, target->pid);
    child_kill(target);
    assert_int_equal(child_wait(sampler).status, 0);
    assert_int_equal(count_occurrences(read_text("run.smp"), "late_name"), late->is_read);
}

#define LATE_MAP(name, ...) \
    TEST_CASE(name, a_perf_map_is_judged_by_age_and_owner, (&(struct late_map){__VA_ARGS__}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(files_that_stay_are_not_stored),
        TEST_CASE("deleted and replaced files are stored", deleted_and_replaced_files_are_stored,
                  ""),
        TEST_CASE("also with no build-id", deleted_and_replaced_files_are_stored,
                  "-Wl,--build-id=none"),
        TEST(a_file_deleted_while_recording_is_stored),
        TEST(libraries_at_one_address_keep_their_names),
        TEST(an_ordinary_user_gets_deleted_files_too),
        TEST(the_store_is_bounded_and_can_be_turned_off),
        TEST(the_store_is_not_written_through_a_strangers_link),
        TEST_CASE("a larger file claims a build-id", a_claimed_build_id_changes_no_other_recording,
                  "true"),
        TEST_CASE("a smaller file claims a build-id", a_claimed_build_id_changes_no_other_recording,
                  "truncate -s 1M one.so"),
        TEST_CASE("a file of the same size claims a build-id",
                  a_claimed_build_id_changes_no_other_recording, "truncate -s 1M one.so two.so"),
        TEST_CASE("a claimed segment is not there", a_claimed_size_takes_no_memory, "unmapped"),
        TEST_CASE("a claimed segment is empty", a_claimed_size_takes_no_memory, "mapped"),
        TEST(a_container_is_read_with_its_own_files),
        TEST(a_perf_map_is_found_inside_the_namespaces),
        LATE_MAP("a perf map written at the end", "true", true),
        LATE_MAP("a perf map of an earlier process", "touch -d yesterday $map", false),
        LATE_MAP("a perf map of another user", "chown 65534 $map", false),
        TEST_CASE("a perf map that links out", a_perf_map_leads_nowhere_else,
                  "ln -s $PWD/hidden/secret /tmp/perf-1.map"),
        TEST_CASE("a perf map that is a FIFO", a_perf_map_leads_nowhere_else,
                  "mkfifo /tmp/perf-1.map"),
    };
    return RUN_TESTS(tests);
}
