/* Cores in each form, with their binaries moved, after crashes, and cut or damaged. */
#include "tests/support/cores.h"
#include "tests/support/host.h"

#include "base/array.h"
#include "tests/support/call_sites.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>

#define OWN_FRAME "\"function\":\"cross\",\"file\":\"[^\"]*parts.h\",\"line\":[1-9]"

/* Leaves the program as ./program. */
static char *deadlocked_core(const char *flags)
{
    run_ok("cp %s program", fixture_build("waits.c", test_format("gcc -O2 -g %s", flags)));
    return core_at_end(start_hung("./program mutex-normal"), SIGABRT);
}

static void assert_whole_deadlock(json_object *report)
{
    assert_verdict(report, "deadlock");
    assert_matches(report_text(report, "threads"), OWN_FRAME);
    assert_contains(report_text(report, "threads"), "\"object\":\"first_lock\"");
    assert_int_equal(count_occurrences(report_text(report, "threads"), "\"stack_end\":\"whole\""),
                     3);
}

static void assert_refused(const char *arguments, int status, const char *pattern)
{
    struct run run = run_shell("psample %s", arguments);
    assert_matches(run.err, pattern);
    assert_int_equal(run.status, status);
    assert_string_equal(run.out, "");
}

static void stacks_are_those_of_eu_stack(void **state)
{
    char *program = fixture_build("waits.c", *state);
    char *core = core_at_end(start_hung("%s idle", program), SIGABRT);
    run_ok("psample --dump --core %s -o saved.smp", core);
    char *theirs = run_ok("eu-stack -q --core %s -e %s | awk '/^TID/ { tid = $2 + 0 } "
                          "/^#/ { sub(/0x0*/, \"\", $2); print tid, $2 }' | sort -sn",
                          core, program);
    char *ours =
        run_ok("awk '/^E:/ { match($2, /;p=[0-9]+/); tid = substr($2, RSTART + 3, RLENGTH - 3); "
               "for (i = 3; i <= NF; i++) print tid, $i }' saved.smp | sort -sn");
    assert_true(count_occurrences(theirs, "\n") > 14 * 4);
#ifdef __aarch64__
    /* The kernel has moved a thread back to its svc, and we show it as it was while it waited. */
    write_text("ours", ours);
    write_text("theirs", theirs);
    ours = run_ok("awk 'seen[$1]++' ours");
    theirs = run_ok("awk 'seen[$1]++' theirs");
#endif
    assert_string_equal(ours, theirs);
}

static void compressed_and_piped_cores_give_the_same(UNUSED void **state)
{
    char *core = deadlocked_core("");
    char *plain = run_ok("psample --dump --core %s", core);
    assert_matches(plain,
                   "^The core was made when thread [0-9]+ took SIGABRT from process [0-9]+\\.$");
    assert_lacks(plain, "watched for");
    assert_lacks(plain, "not seen to move");
    /* Zeros compress far beyond what is allowed to a recording. */
    core_add_hole(core, 400 << 20);
    run_ok("mkdir spool; zstd -q <%s >core.zst", core);
    assert_string_equal(run_ok("TMPDIR=spool psample --dump --core core.zst; rmdir spool"), plain);
    assert_string_equal(run_ok("cat %s | psample --dump --core -", core), plain);
    assert_string_equal(run_ok("psample --dump --core - <%s", core), plain);
    assert_matches(run_shell("TMPDIR=/absent psample --dump --core core.zst").err,
                   "core.zst: .* /absent .*TMPDIR");
}

static void a_sparse_core_costs_what_its_stacks_do(UNUSED void **state)
{
    char *core = deadlocked_core("");
    core_add_hole(core, UINT64_C(50) << 30);
    /* The shell's count takes in the children that it has waited for. */
    const char *bytes_read = run_ok(
        "psample --dump --json --core %s >report; awk '/^rchar/ { print $2 }' /proc/$$/io; :",
        core);
    assert_whole_deadlock(report_parse(read_text("report")));
    assert_in_range(strtoull(bytes_read, NULL, 10), 1000, 20 << 20);
}

static void the_saved_recording_is_read_by_every_view(UNUSED void **state)
{
    char *core = deadlocked_core("");
    char *dump = run_ok("psample --dump --core %s -o saved.smp", core);
    assert_string_equal(run_ok("psample-report --format hang saved.smp"), dump);
    assert_in_range(strlen(read_text("saved.smp")), 1, 64 << 10);
    assert_lacks(read_text("saved.smp"), " host=");
    static const char *const views[] = {"summary",    "tree",   "folded",    "flamegraph", "html",
                                        "speedscope", "chrome", "callgrind", "events"};
    for (size_t i = 0; i < COUNT_OF(views); i++)
        assert_contains(run_ok("psample-report --format %s saved.smp", views[i]), "cross");
    assert_contains(run_ok("psample-report --format source saved.smp"), "Total: 3 hits");
    assert_contains(run_ok("psample-report --format disasm saved.smp"), HOST_SYSCALL_MNEMONIC);
    run_ok(
        "psample-report --format pprof -o profile saved.smp && gzip -dc <profile | grep -q cross");
    assert_contains(run_shell("psample-report %s", core).err,
                    test_format("run: psample --dump --core %s", core));
    assert_contains(run_shell("zstd -q %s -o core.zst; psample-report core.zst", core).err,
                    "--core core.zst");
    assert_refused(test_format("--dump --core %s -o ./%s", core, core), 2, "the core itself");
}

static void another_build_is_never_used(void **state)
{
    const char *flags = *state;
    char *core = deadlocked_core(flags);
    assert_whole_deadlock(core_report("%s", core));
    run_ok("mv program moved; cp %s program",
           fixture_build("waits.c", test_format("gcc -O1 -g %s", flags)));
    json_object *report = core_report("%s", core);
    assert_verdict(report, "deadlock");
    assert_matches(report_text(report, "core.notes.core-binaries"),
                   "/program is from another build");
    assert_lacks(report_text(report, "threads"), "parts.h");
    assert_lacks(report_text(report, "threads"), "waits.c");
    assert_refused(test_format("--dump --core %s --exe program", core), 1,
                   "--exe .*program is from another build");
    assert_whole_deadlock(core_report("%s --exe moved", core));

    run_ok("mkdir -p root$PWD; cp -p moved root$PWD/program");
    assert_whole_deadlock(core_report("%s --sysroot root --no-store", core));
}

static void binaries_are_found_in_the_store_and_debug_folders(UNUSED void **state)
{
    char *core = deadlocked_core("");
    const char *id = build_id_of("program");
    run_ok("mkdir -p store/%s; mv program store/%s/executable", id, id);
    assert_contains(report_text(core_report("%s", core), "core.notes.core-binaries"), id);
    assert_whole_deadlock(core_report("%s --store store", core));
    run_ok("d=root/usr/lib/debug/.build-id/%.2s; mkdir -p $d; mv store/%s/executable $d/%s", id, id,
           id + 2);
    assert_whole_deadlock(core_report("%s --sysroot root -o saved.smp", core));
    assert_whole_deadlock(
        report_parse(run_ok("rm -r root; psample-report --format hang --json saved.smp")));
}

struct crash {
    const char *mode, *signal, *address, *function, *marker;
};

static void a_crash_comes_first(void **state)
{
    const struct crash *crash = *state;
    if (strcmp(crash->mode, "handled") == 0 && !kernel_writes_cores())
        test_skip("gdb would stop before the handler");
    struct child *child =
        start_hung("%s %s", fixture_build("endings.c", "gcc -O2 -g"), crash->mode);
    char *tid =
        run_ok("grep -l ender /proc/%d/task/*/comm | cut -d/ -f5 | tr -d '\\n'", child->pid);
    char *core = core_at_end(child, 0);
    json_object *report = core_report("%s", core);
    assert_string_equal(report_text(report, "core.crashed"), "true");
    assert_string_equal(report_text(report, "core.signal"), crash->signal);
    assert_string_equal(report_text(report, "core.tid"), tid);
    assert_string_equal(report_text(report, "core.address"), crash->address);
    json_object *first = json_object_array_get_idx(report_value(report, "threads"), 0);
    assert_string_equal(report_text(first, "tid"), tid);
    assert_string_equal(report_text(first, "stack_end"), "whole");
    /* How far off a deadline was is not in the core. */
    assert_lacks(report_text(report, "threads"), "timeout_seconds");

    char *text = run_ok("psample --dump --core %s", core);
    assert_matches(run_ok("psample --dump --core %s | head -1", core),
                   test_format("^Crash: thread %s .*%s.* in %s at endings.c:%d\\.$", tid,
                               crash->signal, crash->function,
                               source_line_of("fixtures/programs/endings.c", crash->marker)));
    assert_int_equal(count_occurrences(text, "\nDeadlock: "), strcmp(crash->mode, "watchdog") == 0);
}

static void one_instant_shows_no_spin(UNUSED void **state)
{
    struct child *child = child_start("%s spin", fixture_build("waits.c", "gcc -O2 -g"));
    child_expect(child, "ready");
    await_computing(child->pid);
    char *text = run_ok("psample --dump -v --core %s", core_by_gcore(child->pid));
    assert_matches(text, "^Running: .*one instant cannot tell work from a spin");
    assert_matches(
        text,
        "spin_on_flag at waits.c:[0-9]+\n +start_thread|spin_on_flag at waits.c:[0-9]+\n.*libc");
}

static void a_lock_of_another_process_is_not_abandoned(UNUSED void **state)
{
    struct child *child = start_hung("%s shared", fixture_build("waits_between.c", "gcc -O2 -g"));
    json_object *left = report_thread(report_dump(child->pid), "left");
    json_object *report =
        core_report("%s", core_by_gcore(json_object_get_int(report_value(left, "pid"))));
    assert_verdict(report, "blocked");
    assert_lacks(report_text(report, "threads"), "gone_holder");
}

static void gcore_from_outside_a_pid_namespace(void **state)
{
    test_needs_root();
    if (run_shell("unshare -pf true").status != 0)
        test_skip("cannot make a pid namespace");
    struct child *child =
        start_hung("unshare -pf --kill-child %s mutex-recursive", fixture_build("waits.c", *state));
    pid_t pid = atoi(read_text(test_format("/proc/%d/task/%d/children", child->pid, child->pid)));
    json_object *live = report_dump(pid), *core = core_report("%s", core_by_gcore(pid));
    /* gcore leaves out the thread pointers of i386. */
    if (strstr(*state, "-m32") && report_value(core, "core.notes.core-ids")) {
        assert_verdict(core, "blocked");
        return;
    }
    assert_verdict(core, "deadlock");
    assert_string_equal(report_text(core, "cycles"), report_text(live, "cycles"));
}

/* A waiter that looks up now and then, as the JVM's do, can be caught as its timeout ends. */
static void a_wait_that_just_timed_out_is_a_wait(UNUSED void **state)
{
#ifndef __x86_64__
    test_skip("it names a register of x86, and the number of futex there");
#endif
    pid_t pid = start_hung("%s retry", fixture_build("waits.c", "gcc -O2 -g"))->pid;
    char *log = run_ok("gdb -batch -p %d -ex 'catch syscall 202' -ex 'condition 1 $rax == -%d' "
                       "-ex continue -ex 'gcore timed-out' -ex 'thread'",
                       pid, ETIMEDOUT);
    const char *lwp = strstr(strstr(log, "[Current thread is ") ?: "", "(LWP ");
    require(lwp);
    json_object *thread = report_thread_with_id(core_report("timed-out"),
                                                test_format("%d", atoi(lwp + strlen("(LWP "))));
    assert_string_equal(report_text(thread, "waits_for.kind"), "mutex");
}

static void a_cut_core_gives_what_is_there(UNUSED void **state)
{
    if (!kernel_writes_cores())
        test_skip("only the kernel puts the notes first");
    char *core = deadlocked_core("");
    size_t size = strtoull(run_ok("stat -c %%s %s", core), NULL, 10);
    /* The main thread's stack comes last. */
    run_ok("head -c %zu %s >cut", size - (100 << 10), core);
    json_object *report = core_report("cut");
    assert_verdict(report, "deadlock");
    assert_matches(report_text(report, "threads"), OWN_FRAME);
    assert_string_equal(report_text(report_thread(report, "program"), "stack_end"), "unreadable");
    assert_contains(run_ok("psample --dump --core cut"),
                    test_format("cut short at %zu of %zu bytes", size - (100 << 10), size));
    for (size_t length = 0; length < size; length += length / 4 + 30) {
        struct run run = run_shell("head -c %zu %s | psample --dump --core -", length, core);
        assert_matches(run.status ? run.err : run.out, "cut short|stdin: the file is empty");
        assert_lacks(run.out, "Abandoned");
        assert_in_range(run.status, 0, 1);
    }
    run_ok("zstd -q <%s >whole.zst; head -c -40 whole.zst >cut.zst", core);
    assert_contains(run_ok("psample --dump --core cut.zst"), "cut short at");
}

static void assert_damage(const char *core, size_t offset, uint32_t value, const char *pattern)
{
    run_ok("cp %s damaged", core);
    CLEANUP_FD int fd = open("damaged", O_WRONLY);
    require(pwrite(fd, &value, sizeof value, (off_t)offset) == sizeof value);
    assert_refused("--dump --core damaged", 1, test_format("^psample: damaged: .*%s", pattern));
}

static void bad_input_gets_a_clear_error(UNUSED void **state)
{
    char *core = deadlocked_core("");
    size_t notes =
        strtoull(run_ok("readelf -lW %s | awk '$1 == \"NOTE\" { print $2 }'", core), NULL, 16);
    size_t segment = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr);
    assert_damage(core, offsetof(Elf64_Ehdr, e_machine), EM_MIPS,
                  "a machine that psample does not know");
    assert_damage(core, offsetof(Elf64_Ehdr, e_phentsize), 0x10003,
                  "program headers are of 3 bytes");
    assert_damage(core, segment + offsetof(Elf64_Phdr, p_filesz), INT32_MAX,
                  "program header 2 has");
    assert_damage(core, segment + offsetof(Elf64_Phdr, p_memsz), INT32_MAX, "two segments hold");
    assert_damage(core, notes + offsetof(Elf64_Nhdr, n_descsz), INT32_MAX,
                  test_format("note at byte %zu", notes));
    assert_damage(core, notes + offsetof(Elf64_Nhdr, n_descsz), 8,
                  "note at byte [0-9]+ makes no sense");
    assert_refused("--dump --core program", 1, "program: an ELF file, but not a core");
    assert_refused("--dump --core \"$SOURCE/Makefile\"", 1, "Makefile: not a core file");
    assert_refused("--dump --core absent", 1, "absent: .*No such file");
    assert_refused("--dump --core .", 1, "directory");
    assert_refused(test_format("--dump --core %s --sysroot absent", core), 1,
                   "--sysroot absent: No such");
    assert_refused("--core x", 2, "--core goes with --dump");
    assert_refused("--dump --core x -p 1", 2, "one kind of target");
    assert_refused("--dump --core x -d 1", 2, "one instant");
    assert_refused("--dump --exe x true", 2, "go with --core");
}

int main(void)
{
    static const struct crash crashes[] = {
        {"store", "SIGSEGV", "0x8", "store_wildly", "faults"},
        {"null-call", "SIGSEGV", "0x0", "call_nothing", "calls nothing"},
        {"handled", "SIGSEGV", "null", "store_wildly", "faults"},
        {"abort", "SIGABRT", "null", "give_up", "aborts"},
        {"watchdog", "SIGABRT", "null", "give_up", "aborts"},
    };
    const struct CMUnitTest tests[] = {
        HANG_CASE("as eu-stack, 64 bits", stacks_are_those_of_eu_stack, "gcc -O2 -g"),
        HANG_CASE("as eu-stack, i386", stacks_are_those_of_eu_stack, "gcc -m32 -O2 -g"),
        HANG_TEST(compressed_and_piped_cores_give_the_same),
        HANG_TEST(a_sparse_core_costs_what_its_stacks_do),
        HANG_TEST(the_saved_recording_is_read_by_every_view),
        HANG_CASE("another build-id", another_build_is_never_used, ""),
        HANG_CASE("another build with no id", another_build_is_never_used, "-Wl,--build-id=none"),
        HANG_TEST(binaries_are_found_in_the_store_and_debug_folders),
        HANG_CASE("a wild store", a_crash_comes_first, &crashes[0]),
        HANG_CASE("a null call", a_crash_comes_first, &crashes[1]),
        HANG_CASE("a fault that a handler raises again", a_crash_comes_first, &crashes[2]),
        HANG_CASE("abort", a_crash_comes_first, &crashes[3]),
        HANG_CASE("abort for a deadlock", a_crash_comes_first, &crashes[4]),
        HANG_TEST(one_instant_shows_no_spin),
        HANG_TEST(a_lock_of_another_process_is_not_abandoned),
        HANG_CASE("pid namespace, glibc", gcore_from_outside_a_pid_namespace, "gcc -O2 -g"),
        HANG_CASE("pid namespace, musl", gcore_from_outside_a_pid_namespace, "musl-gcc -O2 -g"),
        HANG_CASE("pid namespace, i386", gcore_from_outside_a_pid_namespace, "gcc -m32 -O2 -g"),
        HANG_TEST(a_wait_that_just_timed_out_is_a_wait),
        HANG_TEST(a_cut_core_gives_what_is_there),
        HANG_TEST(bad_input_gets_a_clear_error),
    };
    return RUN_TESTS(tests);
}
