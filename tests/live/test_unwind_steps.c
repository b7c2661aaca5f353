/* Single-steps a program and unwinds it at every instruction: prologues, epilogues, PLT stubs, the
 * dynamic linker and the vdso. The calls that were seen to happen are the right answer. */
#include "sampler/target/space/code.h"
#include "tests/support/host.h"
#include "tests/support/unwinding.h"

#include <inttypes.h>
#include <libunwind-ptrace.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

enum { STEP_LIMIT = 200000, CALL_SIZE_LIMIT = 8 };

struct variant {
    const char *compiler;
    bool may_guess;       /* some of its code has no rules, or wrong ones */
    bool suits_libunwind; /* stock libunwind-ptrace can read it */
};

struct call {
    uint64_t caller_sp, return_address;
};

struct stepper {
    struct unwind_rig rig;
    const struct variant *variant;
    pid_t pid;
    ARRAY(struct call) calls; /* outermost first */
    size_t frames_above_main;
    size_t steps, wrong_guesses, vdso_steps, stock_agreements, right_when_blocked;
    unw_addr_space_t stock_space;
    void *stock_context;
};

static void wait_for_trap(pid_t pid)
{
    int status;
    require(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
}

#ifdef __aarch64__
static const uint8_t breakpoint[] = {0, 0, 0x20, 0xd4};

static void pass_breakpoint(pid_t pid)
{
    struct user_regs_struct registers;
    struct iovec vector = {&registers, sizeof registers};
    require(ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &vector) == 0);
    registers.pc += sizeof breakpoint;
    require(ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &vector) == 0);
}
#else
static const uint8_t breakpoint[] = {0xcc};

static void pass_breakpoint(UNUSED pid_t pid)
{
}
#endif

static pid_t start_at_breakpoint(const char *program)
{
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execl(program, program, NULL);
        _exit(127);
    }
    wait_for_trap(pid);
    require(ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_EXITKILL) == 0);
    require(ptrace(PTRACE_CONT, pid, 0, 0) == 0);
    wait_for_trap(pid);
    pass_breakpoint(pid);
    return pid;
}

static void track_linked_calls(struct stepper *stepper, const struct snapshot *snapshot,
                               uint64_t last_pc)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    const uint64_t *values = snapshot->registers.value;
    uint64_t pc = values[machine->pc], link = values[arch_of(snapshot->machine)->link_register];
    if (stepper->calls.count && stepper->calls.items[stepper->calls.count - 1].return_address == pc)
        stepper->calls.count--;
    else if (link == last_pc + sizeof(uint32_t) && link != pc)
        ARRAY_PUSH(&stepper->calls, (struct call){values[machine->sp], link});
}

static void track_calls(struct stepper *stepper, const struct snapshot *snapshot, uint64_t last_pc,
                        uint64_t last_sp)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    uint64_t sp = snapshot->registers.value[machine->sp], top = 0;
    while (stepper->calls.count && stepper->calls.items[stepper->calls.count - 1].caller_sp <= sp)
        stepper->calls.count--;
    require(snapshot_read(snapshot, sp, &top, machine->word_size));
    if (sp == last_sp - machine->word_size && top - last_pc - 1 < CALL_SIZE_LIMIT &&
        top != snapshot->registers.value[machine->pc])
        ARRAY_PUSH(&stepper->calls, (struct call){sp + machine->word_size, top});
}

static _Noreturn void fail_at(struct stepper *stepper, const char *what, struct call_stack stack)
{
    struct buffer *text = &stepper->rig.records;
    buffer_printf(text, "%s at step %zu ends %s:", what, stepper->steps, stack_end_name(stack.end));
    for (size_t i = 0; i < stack.frame_count; i++)
        buffer_printf(text, " %s%" PRIx64, stack.frames[i].flags & FRAME_GUESSED ? "*+" : "",
                      stack.frames[i].address);
    buffer_append_string(text, "\nthe calls were:");
    for (size_t i = stepper->calls.count; i-- > 0;)
        buffer_printf(text, " %" PRIx64, stepper->calls.items[i].return_address);
    test_fail("%s", strstr(buffer_string(text), "M: "));
}

/* How many frames come before the first guess. */
static size_t count_sure(struct call_stack stack)
{
    size_t count = 0;
    while (count < stack.frame_count && !(stack.frames[count].flags & FRAME_GUESSED))
        count++;
    return count;
}

static bool starts_right(const struct stepper *stepper, struct call_stack stack, size_t count)
{
    for (size_t i = 1; i < count && i <= stepper->calls.count; i++) {
        if (stack.frames[i].address !=
            stepper->calls.items[stepper->calls.count - i].return_address)
            return false;
    }
    return true;
}

static bool is_right(const struct stepper *stepper, struct call_stack stack)
{
    return stack.end == STACK_WHOLE &&
           stack.frame_count == 1 + stepper->calls.count + stepper->frames_above_main &&
           starts_right(stepper, stack, stack.frame_count);
}

static void check(struct stepper *stepper, const char *what, struct call_stack stack)
{
    if (is_right(stepper, stack))
        return;
    size_t sure = count_sure(stack);
    if (!stepper->variant->may_guess || sure == stack.frame_count ||
        !starts_right(stepper, stack, sure))
        fail_at(stepper, what, stack);
    stepper->wrong_guesses++;
}

static void compare_with_stock(struct stepper *stepper, struct call_stack stack)
{
    unw_cursor_t cursor;
    require(unw_init_remote(&cursor, stepper->stock_space, stepper->stock_context) == 0);
    size_t same = 0;
    unw_word_t pc;
    while (same < stack.frame_count && unw_get_reg(&cursor, UNW_REG_IP, &pc) == 0 &&
           pc == stack.frames[same].address) {
        same++;
        unw_step(&cursor);
    }
    if (same < stack.frame_count)
        fail_at(stepper, "cfi, unlike libunwind-ptrace,", stack);
    stepper->stock_agreements++;
}

static bool is_in_vdso(struct stepper *stepper, uint64_t pc)
{
    const struct region *region = space_find_code(stepper->rig.space, pc, true).present;
    return region && strcmp(region->mapping.path, "[vdso]") == 0;
}

/* As /proc shows a blocked thread. What is not marked as a guess must be right. */
static void check_as_blocked(struct stepper *stepper, struct snapshot *snapshot)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    snapshot->registers.known = UINT64_C(1) << machine->pc | UINT64_C(1) << machine->sp;
    snapshot->blocked = true;
    struct unwind_result result = unwind_rig_run(&stepper->rig, UNWINDER_CFI, snapshot);
    if (!starts_right(stepper, result.stack, count_sure(result.stack)))
        fail_at(stepper, "cfi with two registers", result.stack);
    stepper->right_when_blocked += is_right(stepper, result.stack);
}

static void check_frame_registers(const struct stepper *stepper, const struct unwind_result *result,
                                  const struct machine_info *machine)
{
    for (size_t i = 1; i < count_sure(result->stack) && i <= stepper->calls.count; i++) {
        const struct call *call = &stepper->calls.items[stepper->calls.count - i];
        assert_int_equal(result->registers[i].value[machine->sp], call->caller_sp);
        assert_int_equal(result->registers[i].value[machine->pc], call->return_address);
    }
}

static void check_instruction(struct stepper *stepper, struct snapshot *snapshot, uint64_t pc)
{
    struct unwind_result result = unwind_rig_run(&stepper->rig, UNWINDER_CFI, snapshot);
    struct call_stack stack = result.stack;
    if (stepper->steps == 0)
        stepper->frames_above_main = stack.frame_count - 1;
    check(stepper, "cfi", stack);
    check_frame_registers(stepper, &result, machine_info(snapshot->machine));
    check(stepper, "libunwind", unwind_rig_run(&stepper->rig, UNWINDER_LIBUNWIND, snapshot).stack);
    bool in_vdso = is_in_vdso(stepper, pc);
    stepper->vdso_steps += in_vdso;
    if (stepper->variant->suits_libunwind && !in_vdso)
        compare_with_stock(stepper, stack);
    check_as_blocked(stepper, snapshot);
}

static void step_to_breakpoint(struct stepper *stepper)
{
    uint64_t last_pc = 0, last_sp = 0;
    for (; stepper->steps < STEP_LIMIT; stepper->steps++) {
        DESTROY(snapshot)
        struct snapshot *snapshot = unwind_rig_stopped(&stepper->rig, stepper->pid);
        const struct machine_info *machine = machine_info(snapshot->machine);
        if (arch_of(snapshot->machine)->link_register)
            track_linked_calls(stepper, snapshot, last_pc);
        else
            track_calls(stepper, snapshot, last_pc, last_sp);
        last_pc = snapshot->registers.value[machine->pc];
        last_sp = snapshot->registers.value[machine->sp];
        check_instruction(stepper, snapshot, last_pc);
        uint8_t code[sizeof breakpoint];
        require(target_read_memory(stepper->rig.process, last_pc, code, sizeof code) ==
                sizeof code);
        if (memcmp(code, breakpoint, sizeof code) == 0)
            return;
        require(ptrace(PTRACE_SINGLESTEP, stepper->pid, 0, 0) == 0);
        wait_for_trap(stepper->pid);
    }
    test_fail("the program did not reach its second breakpoint");
}

static void every_instruction_unwinds(void **state)
{
    struct variant variant = *(struct variant *)*state;
#ifdef __aarch64__
    variant.suits_libunwind = false; /* its PLT stubs have no rules */
#endif
    struct stepper stepper = {.variant = &variant};
    stepper.pid = start_at_breakpoint(fixture_build("stepped.c", stepper.variant->compiler));
    unwind_rig_init(&stepper.rig, stepper.pid, NULL);
    unwinder_keep_registers(stepper.rig.unwinders[UNWINDER_CFI], true);
    stepper.stock_space = unw_create_addr_space(&_UPT_accessors, 0);
    unw_set_caching_policy(stepper.stock_space, UNW_CACHE_GLOBAL);
    stepper.stock_context = _UPT_create(stepper.pid);

    step_to_breakpoint(&stepper);
    print_message("%zu steps, %zu in the vdso, %zu wrong guesses, %zu right as blocked\n",
                  stepper.steps, stepper.vdso_steps, stepper.wrong_guesses,
                  stepper.right_when_blocked);
    assert_true(stepper.steps > 300);
    /* With a link register, musl's start-up code is all tail calls. */
    assert_in_range(stepper.frames_above_main,
                    arch_of(stepper.rig.process->machine)->link_register ? 1 : 2, 3);
    assert_true(stepper.wrong_guesses * 10 <= stepper.steps);
    assert_true(stepper.right_when_blocked > 200);
    assert_true(!stepper.variant->suits_libunwind || stepper.stock_agreements > 300);

    _UPT_destroy(stepper.stock_context);
    unw_destroy_addr_space(stepper.stock_space);
    unwind_rig_deinit(&stepper.rig);
    ARRAY_DEINIT(&stepper.calls);
    kill(stepper.pid, SIGKILL);
    waitpid(stepper.pid, NULL, 0);
}

#define VARIANT(command, ...) \
    TEST_CASE(command, every_instruction_unwinds, (&(struct variant){command, __VA_ARGS__}))
#define NO_TABLES " -fno-asynchronous-unwind-tables -fno-unwind-tables"

int main(void)
{
    const struct CMUnitTest tests[] = {
        VARIANT("gcc -O0", .suits_libunwind = true),
        VARIANT("gcc -O2", .suits_libunwind = true),
        VARIANT("gcc -O2 -no-pie -fno-omit-frame-pointer" PROTECT_BRANCHES,
                .suits_libunwind = true),
        VARIANT("clang -O0", .suits_libunwind = true),
        VARIANT("clang -O2 -fuse-ld=lld", .may_guess = false),
        VARIANT("gcc -O2 -static", .may_guess = false),
        VARIANT("gcc -O2 -g -gz" NO_TABLES, .may_guess = false),
        VARIANT("gcc -O2 -s" NO_TABLES, .may_guess = true),
        /* Some of glibc's i386 string functions have wrong rules. */
        VARIANT("gcc -O0 -m32", .may_guess = true),
        VARIANT("gcc -O2 -m32 -static", .may_guess = true),
        VARIANT("musl-gcc -O2", .may_guess = true),
        VARIANT("musl-gcc -O2 -static", .may_guess = true),
    };
    return RUN_TESTS(tests);
}
