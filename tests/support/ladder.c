#include "tests/support/ladder.h"

#include "sampler/arch/aarch64.h"
#include "sampler/engine/host/registers.h"
#include "sampler/inspect/runtime/names.h"
#include "sampler/inspect/runtime/runtime.h"
#include "sampler/target/space/code.h"
#include "sampler/target/stack_plan.h"
#include "tests/support/go.h"
#include "tests/support/unwinding.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* The rungs that one round passes through, with 0 for main. */
#define JAVA_LADDER "1234567898767898765432123454321234543210"
#define GO_LADDER "123454321234543210"

enum {
    STEP_LIMIT = 50000,
    WRONG_TEXT_LIMIT = 4000,
    MAX_FRAMES = 200,
    NO_HEIGHT = -1,
    WRONG_HEIGHT = -2
};

struct climb {
    struct unwind_rig rig;
    struct settings settings;
    struct runtime_names names;
    struct runtime *runtime;
    const char *main, *round;
    size_t stride_in_files; /* the JVM's own code is long, and other tests unwind its like */
    struct buffer heights, wrong;
    size_t checked, known;
};

static struct error *drop_record(UNUSED void *context, UNUSED const struct record *record)
{
    return NULL;
}

static void begin_reading(struct climb *climb)
{
    climb->settings.sampling.max_frames = MAX_FRAMES;
    climb->names.sink.accept = drop_record;
    climb->runtime = runtime_create(&(struct runtime_host){
        &climb->settings, climb->rig.process, climb->rig.space, &climb->names, climb->names.sink});
    unwinder_keep_registers(climb->rig.unwinders[UNWINDER_CFI], true);
}

static const char *function_of(const struct climb *climb, const struct stack_frame *frame)
{
    return frame->flags & FRAME_RUNTIME ? climb->names.frames.items[frame->address].record.function
                                        : "";
}

/* The innermost rung of a stack that reaches main. */
static int height_of(const struct climb *climb, struct call_stack stack)
{
    int height = NO_HEIGHT, last = NO_HEIGHT;
    for (size_t i = 0; i < stack.frame_count; i++) {
        const char *function = function_of(climb, &stack.frames[i]);
        const char *name = strstr(function, ".rung");
        int rung = name && strlen(name) == strlen(".rung1") ? name[strlen(".rung")] - '0'
                   : strcmp(function, climb->main) == 0     ? 0
                                                            : NO_HEIGHT;
        if (rung == NO_HEIGHT)
            continue;
        if (last != NO_HEIGHT && rung != last - 1)
            return WRONG_HEIGHT;
        height = last == NO_HEIGHT ? rung : height;
        last = rung;
    }
    return last == 0 ? height : NO_HEIGHT;
}

static void describe(const struct climb *climb, struct call_stack stack, struct buffer *out)
{
    for (size_t i = 0; i < stack.frame_count; i++) {
        if (stack.frames[i].flags & FRAME_RUNTIME)
            buffer_printf(out, " %s", function_of(climb, &stack.frames[i]));
        else if (i < 4)
            buffer_printf(out, " %" PRIx64, stack.frames[i].address);
    }
    buffer_printf(out, " (%s)\n", stack_end_name(stack.end));
}

static void check_step(struct climb *climb, const struct snapshot *snapshot)
{
    struct unwind_result result;
    struct runtime_remarks remarks;
    unwind(climb->rig.unwinders[UNWINDER_CFI], climb->rig.space, snapshot, false, &result);
    require(runtime_detect(climb->runtime, snapshot->time));
    struct call_stack stack =
        runtime_weave(climb->runtime, snapshot, &result.stack, result.registers, &remarks);
    int height = height_of(climb, stack);
    struct buffer *heights = &climb->heights;
    climb->checked++;
    climb->known += height >= 0;
    if (height == NO_HEIGHT ||
        (heights->length && heights->data[heights->length - 1] == '0' + height))
        return;
    buffer_printf(heights, "%c", '0' + height);
    CLEANUP_FREE char *rounds = mem_format("%s%s%s", climb->round, climb->round, climb->round);
    if (strstr(rounds, buffer_string(heights)))
        return;
    buffer_printf(&climb->wrong, "after %s:", buffer_string(heights));
    describe(climb, stack, &climb->wrong);
    heights->length--;
}

static void await_stop(pid_t tid)
{
    int status;
    require(waitpid(tid, &status, __WALL) == tid && WIFSTOPPED(status) &&
            WSTOPSIG(status) == SIGTRAP);
}

static void seize(pid_t tid)
{
    require(ptrace(PTRACE_SEIZE, tid, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0);
    await_stop(tid);
}

/* On aarch64 a stop makes every exclusive store fail, so it is made here, as no thread competes. */
static bool make_exclusive_store(const struct target *process, pid_t tid)
{
    uint64_t registers[A64_PSTATE + 1], stored;
    struct iovec vector = {registers, sizeof registers};
    uint32_t word;
    if (process->machine != MACHINE_AARCH64)
        return false;
    require(ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &vector) == 0 &&
            target_read_memory(process, registers[A64_PC], &word, sizeof word) == sizeof word);
    if ((word & 0x3fe07c00) != 0x08007c00)
        return false;
    uint64_t address = registers[a64_source(word)];
    uint64_t value = a64_destination(word) == A64_SP ? 0 : registers[a64_destination(word)];
    require(target_read_memory(process, address, &stored, sizeof stored) == sizeof stored);
    memcpy(&stored, &value, (size_t)1 << (word >> 30));
    registers[a64_bits(word, 16, 5)] = 0;
    registers[A64_PC] += A64_SIZE;
    require(ptrace(PTRACE_POKEDATA, tid, address, stored) == 0 &&
            ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &vector) == 0);
    return true;
}

/* The vdso reads the clock again if a tick came between, as one always does while a guest steps. */
static bool skip_retry_in_vdso(const struct unwind_rig *rig, pid_t tid)
{
    const uint32_t backward_mask = 0xff80001f, backward_if_not_equal = 0x54800001;
    uint64_t registers[A64_PSTATE + 1];
    struct iovec vector = {registers, sizeof registers};
    uint32_t word;
    if (rig->process->machine != MACHINE_AARCH64)
        return false;
    require(ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &vector) == 0 &&
            target_read_memory(rig->process, registers[A64_PC], &word, sizeof word) == sizeof word);
    if ((word & backward_mask) != backward_if_not_equal)
        return false;
    const struct region *region = space_find_code(rig->space, registers[A64_PC], true).present;
    if (!region || strcmp(region->path, "[vdso]") != 0)
        return false;
    registers[A64_PC] += A64_SIZE;
    require(ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &vector) == 0);
    return true;
}

static void step(const struct unwind_rig *rig, pid_t tid)
{
    if (make_exclusive_store(rig->process, tid) || skip_retry_in_vdso(rig, tid))
        return;
    require(ptrace(PTRACE_SINGLESTEP, tid, 0, 0) == 0);
    await_stop(tid);
}

static bool is_in_file(const struct climb *climb, const struct stopped_registers *stopped)
{
    uint64_t pc = stopped->registers.value[machine_info(stopped->machine)->pc];
    const struct region *region = space_find_code(climb->rig.space, pc, true).present;
    return region && region->module;
}

static struct snapshot *capture(const struct target *process, pid_t tid,
                                const struct stopped_registers *stopped, int64_t time)
{
    struct snapshot *snapshot = snapshot_create(process->pid, tid, process->machine);
    snapshot->registers = stopped->registers;
    snapshot->state = 'R';
    snapshot->time = time;
    stack_plan_copy(&(struct stack_plan){.follows_frame_chain = true}, process, snapshot);
    return snapshot;
}

static double climb_round(struct climb *climb, pid_t pid, pid_t tid)
{
    unwind_rig_init(&climb->rig, pid, NULL);
    begin_reading(climb);
    seize(tid);
    size_t steps = 0;
    int64_t start = clock_unix(); /* for a later time, the mappings would be read again */
    for (; climb->heights.length < strlen(climb->round) + 2 && steps < STEP_LIMIT &&
           climb->wrong.length < WRONG_TEXT_LIMIT;
         steps++) {
        struct stopped_registers stopped;
        require(arch_read_registers(tid, &stopped));
        if (steps % climb->stride_in_files == 0 || !is_in_file(climb, &stopped)) {
            DESTROY(snapshot)
            struct snapshot *snapshot = capture(climb->rig.process, tid, &stopped, start);
            check_step(climb, snapshot);
        }
        step(&climb->rig, tid);
    }
    require(ptrace(PTRACE_DETACH, tid, 0, 0) == 0);
    runtime_destroy(climb->runtime);
    runtime_names_deinit(&climb->names);
    unwind_rig_deinit(&climb->rig);
    const char *heights = test_own(buffer_take(&climb->heights));
    if (climb->wrong.length)
        test_fail("%s", (char *)test_own(buffer_take(&climb->wrong)));
    if (steps == STEP_LIMIT)
        test_fail("the round never ended; its heights were %s", heights);
    print_message("%zu of %zu stacks reach main\n", climb->known, climb->checked);
    return 100.0 * (double)climb->known / (double)climb->checked;
}

static pid_t second_thread(pid_t pid)
{
    return (pid_t)strtol(run_ok("ls -U /proc/%d/task | sed -n 2p", pid), NULL, 10);
}

double ladder_climb_java(struct java java)
{
    struct child *program = child_start(
        "%sjava -Xmx64m -XX:-UsePerfData -Xbatch -XX:+UseSerialGC -XX:CompileThresholdScaling=0.02 "
        "-XX:CompileCommand=quiet '-XX:CompileCommand=dontinline,Ladder*::*' "
        "-XX:CompileCommand=exclude,Ladder::rung5 -XX:CompileCommand=exclude,Ladder::rung6 "
        "%s -cp %s Ladder",
        java.bin, java.flags, java_classes("Ladder.java"));
    child_expect(program, "ready");
    struct climb climb = {.main = "Ladder.main", .round = JAVA_LADDER, .stride_in_files = 16};
    return climb_round(&climb, program->pid, second_thread(program->pid));
}

/* Go's second thread would preempt so slow a goroutine at each call. It is held in its sleep. */
double ladder_climb_go(void)
{
    struct child *program =
        child_start("env GODEBUG=asyncpreemptoff=1 %s", go_build_with_c("go_ladder.go"));
    child_expect(program, "ready");
    struct climb climb = {.main = "main.main", .round = GO_LADDER, .stride_in_files = 1};
    pid_t monitor = second_thread(program->pid);
    for (struct stopped_registers stopped;; require(ptrace(PTRACE_DETACH, monitor, 0, 0) == 0)) {
        seize(monitor);
        require(arch_read_registers(monitor, &stopped));
        if (stopped.syscall != NO_SYSCALL)
            break;
    }
    double share = climb_round(&climb, program->pid, program->pid);
    require(ptrace(PTRACE_DETACH, monitor, 0, 0) == 0);
    return share;
}
