/* psample on stacks that are hard to unwind, both running and blocked. */
#include "tests/support/host.h"
#include "tests/support/target.h"
#include "tests/support/unwinding.h"

#define LIBC "(;[^;]+)*;"

struct shape {
    const char *name;
    const char *stack; /* a pattern for a folded line */
    bool only_glibc, only_64_bit;
};

static const struct shape shapes[] = {
    {"tip", ";main;tip[; ]", false, false},
    {"nested_signals", ";main;nested_signals" LIBC "outer_handler" LIBC "inner_handler;tip[; ]",
     false, false},
    {"alternate_stack", ";main;alternate_stack" LIBC "inner_handler;tip[; ]", false, false},
    {"nested_on_alternate",
     ";main;nested_on_alternate;raise_from_afar" LIBC "raising_handler" LIBC
     "inner_handler;tip[; ]",
     false, true},
    {"two_alternates",
     ";main;two_alternates;raise_from_afar" LIBC "moving_handler" LIBC "inner_handler;tip[; ]",
     false, true},
    {"first_instruction", ";main;first_instruction;faults;[^;]+;inner_handler;tip[; ]", false,
     false},
    {"null_call", ";main;null_call;[^;]+;[^;]+;inner_handler;tip[; ]", false, false},
    {"big_frame", ";main;big_frame;tip[; ]", false, false},
    {"variable", ";main;variable;variable_frame;tip[; ]", false, false},
    {"variable_by_pointer", ";main;variable_by_pointer;variable_frame;tip[; ]", false, false},
    {"in_thread", "^[^;]+;[^;]+;thread_body;tip[; ]", false, false},
    {"coroutine", "^[^;]+;coroutine_body;tip[; ]", true, false},
    {"jit", ";main;jit(;[^;]+){2};tip[; ]", false, true},
};

static struct stack_tally sample(pid_t pid, const char *options)
{
    run_ok("psample -q -p %d -F 500 -s 4 --engine ptrace %s -o run.smp", pid, options);
    return tally_stacks("run.smp");
}

/* Leaves run.smp. */
static struct stack_tally record(const char *program, const char *shape, const char *mode,
                                 const char *options)
{
    struct child *target = child_start("%s %s %s", program, shape, mode);
    child_expect(target, "ready");
    bool spins = strcmp(mode, "spin") == 0;
    if (!spins)
        WAIT_UNTIL(all_threads_untraced_in(target->pid, "S"));
    if (strcmp(shape, "in_thread") == 0)
        WAIT_UNTIL(thread_state(target->pid) == 'S');
    /* On a busy machine a short run can end before a running thread gets to its stop. */
    struct stack_tally tally;
    WAIT_UNTIL((tally = sample(target->pid, options)).samples && (!spins || tally.running));
    child_kill(target);
    return tally;
}

static void check_shape(const char *program, const struct shape *shape, const char *options)
{
    static const char *const modes[] = {"spin", "block"};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        record(program, shape->name, modes[i], options);
        assert_matches(test_format("%s(%s %s)", folded_stacks("run.smp"), shape->name, modes[i]),
                       shape->stack);
        require_whole_stacks("run.smp", 1);
    }
}

static void every_shape_is_whole(void **state)
{
    const char *command = *state;
    const char *program = fixture_build("stack_shapes.c", command);
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        if (!(shape->only_glibc && strstr(command, "musl")) &&
            !(shape->only_64_bit && strstr(command, "-m32")))
            check_shape(program, shape, "");
    }
}

static void libunwind_gives_every_shape(UNUSED void **state)
{
    const char *program = fixture_build("stack_shapes.c", "gcc -O2");
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++)
        check_shape(program, shape, "--unwinder libunwind");
}

static void frame_pointers_give_their_chain(UNUSED void **state)
{
    const char *program = fixture_build("stack_shapes.c", "gcc -O0");
    check_shape(program,
                &(struct shape){.name = "variable", ";main;variable;variable_frame;tip[; ]"},
                "--unwinder fp");
    check_shape(program, &(struct shape){.name = "in_thread", "^[^;]+;[^;]+;thread_body;tip[; ]"},
                "--unwinder fp");

    /* With registers to spare, gcc leaves the chain of the C library as it is. */
    program = fixture_build("stack_shapes.c", "gcc -O2 -fomit-frame-pointer");
    assert_true(HOST_IS_AARCH64 || !record(program, "deep", "spin", "--unwinder fp").whole);
}

static void deep_recursion_keeps_every_frame(UNUSED void **state)
{
    static const char *const modes[] = {"spin", "block"};
    const char *program = fixture_build("stack_shapes.c", "gcc -O0");
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        record(program, "deep", modes[i], "");
        require_whole_stacks("run.smp", 1);
        char *line = run_ok("psample-report --format folded run.smp | grep -m1 ';main;deep;'");
        assert_int_equal(count_occurrences(line, ";recurse"), 5000);
    }
    struct stack_tally tally = record(program, "deep", "block", "--max-frames 100");
    assert_int_equal(tally.ends[STACK_END_MAX_FRAMES], tally.samples);
}

static void the_vdso_is_kept_in_the_recording(UNUSED void **state)
{
    record(fixture_build("stack_shapes.c", "gcc -O2"), "in_vdso", "spin", "");
    require_whole_stacks("run.smp", 1);
    assert_matches(read_text("run.smp"), "^#: image ");
    assert_matches(folded_stacks("run.smp"), ";main;in_vdso[; ]");
}

static void a_blocked_thread_needs_no_stop(UNUSED void **state)
{
    const char *program = fixture_build("stack_shapes.c", "gcc -O0");
    record(program, "big_frame", "block", "--no-stop");
    require_whole_stacks("run.smp", 1);
    assert_int_equal(tally_stacks("run.smp").guessed, 0);

    /* The size of this frame is not in its code, so its caller is a guess, and marked as one. */
    program = fixture_build("stack_shapes.c", "gcc -O2 -fomit-frame-pointer");
    size_t samples = record(program, "variable", "block", "--no-stop").samples;
    assert_int_equal(count_occurrences(read_text("run.smp"), " *+ "),
                     HOST_IS_AARCH64 ? 0 : samples);
    assert_matches(folded_stacks("run.smp"), ";main;variable;variable_frame;tip;");
}

/* Where the heap is this low, any small number can look like a description of the stack. */
static void an_alternate_stack_at_a_low_address_is_left(UNUSED void **state)
{
    if (run_shell("setarch -R true").status != 0)
        test_skip("addresses cannot be fixed here");
    char *program =
        test_format("setarch -R %s", fixture_build("stack_shapes.c", "gcc -O2 -static"));
    static const char *const names[] = {"alternate_stack", "nested_on_alternate", "two_alternates"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        record(program, names[i], "spin", "");
        require_whole_stacks("run.smp", 1);
    }
}

static void one_stop_replaces_a_weak_guess(UNUSED void **state)
{
    test_needs_lost_frame_pointer();
    const char *program = fixture_build("stack_shapes.c", "gcc -O2 -fomit-frame-pointer");
    struct stack_tally tally = record(program, "variable_by_pointer", "block", "--no-stop");
    assert_int_equal(tally.guessed, tally.samples);
    record(program, "variable_by_pointer", "block", "");
    require_whole_stacks("run.smp", 1);
    assert_matches(read_text("run.smp"), "^E: .*r_(rbp|x29)=[^*]*$");
}

static void rules_are_found_in_a_separate_debug_file(UNUSED void **state)
{
    run_ok("cp %s shapes && objcopy --only-keep-debug shapes shapes.debug && strip shapes &&"
           " objcopy --add-gnu-debuglink=shapes.debug shapes",
           fixture_build("stack_shapes.c", "gcc -O2 -g -fno-asynchronous-unwind-tables"));
    record("./shapes", "endless", "spin", "");
    require_whole_stacks("run.smp", 1);
    assert_int_equal(tally_stacks("run.smp").guessed, 0);
}

static void a_smashed_stack_says_so_and_keeps_its_bytes(UNUSED void **state)
{
    struct stack_tally tally =
        record(fixture_build("stack_shapes.c", "gcc -O0"), "smashed", "block", "");
    assert_int_equal(tally.ends[STACK_END_NO_MAPPING], tally.samples);
    assert_lacks(read_text("run.smp"), "5ec2e75ec2e7");
    assert_matches(folded_stacks("run.smp"), "smashed;tip;");
}

static void a_stack_that_loops_is_cut_short(UNUSED void **state)
{
#ifdef __aarch64__
    test_skip("the loop is in the frame pointers, which gcc's rules do not use here");
#endif
    struct stack_tally tally =
        record(fixture_build("stack_shapes.c", "gcc -O0"), "looped", "spin", "");
    assert_int_equal(tally.ends[STACK_END_CORRUPT], tally.samples);
}

#define BUILT_BY(command) TEST_CASE(command, every_shape_is_whole, command)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BUILT_BY("gcc -O0"),
        BUILT_BY("gcc -O2"),
        BUILT_BY("clang -O2 -fno-omit-frame-pointer -fuse-ld=lld"),
        BUILT_BY("gcc -O2 -static"),
        BUILT_BY("gcc -O2 -g -fno-asynchronous-unwind-tables"),
#ifdef __aarch64__
        BUILT_BY("gcc -O2 -mbranch-protection=standard"),
#endif
        BUILT_BY("gcc -O0 -m32"),
        BUILT_BY("musl-gcc -O2"),
        TEST(libunwind_gives_every_shape),
        TEST(frame_pointers_give_their_chain),
        TEST(deep_recursion_keeps_every_frame),
        TEST(the_vdso_is_kept_in_the_recording),
        TEST(a_blocked_thread_needs_no_stop),
        TEST(an_alternate_stack_at_a_low_address_is_left),
        TEST(one_stop_replaces_a_weak_guess),
        TEST(rules_are_found_in_a_separate_debug_file),
        TEST(a_smashed_stack_says_so_and_keeps_its_bytes),
        TEST(a_stack_that_loops_is_cut_short),
    };
    return RUN_TESTS(tests);
}
