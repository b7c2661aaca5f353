#include "tests/support/unwinding.h"

#include "format/reader.h"
#include "format/writer.h"
#include "sampler/engine/host/registers.h"
#include "sampler/target/live/thread.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

enum { COPY_SIZE = 16 << 10, MAX_FRAMES = 10000 };

static struct error *keep_record(void *context, const struct record *record)
{
    record_write(record, context);
    return NULL;
}

void unwind_rig_init(struct unwind_rig *rig, pid_t pid, const struct output_settings *store)
{
    *rig = (struct unwind_rig){0};
    require(error_report(live_target_open(pid, &rig->process)) == 0);
    rig->cache = module_cache_create(store ? store : &(struct output_settings){0},
                                     (struct record_sink){keep_record, &rig->records});
    rig->space = space_create(rig->cache, pid, rig->process->machine, rig->process);
    for (enum unwinder_kind kind = 0; kind < COUNT_OF(rig->unwinders); kind++)
        rig->unwinders[kind] = unwinder_create(kind, MAX_FRAMES);
}

void unwind_rig_deinit(struct unwind_rig *rig)
{
    for (size_t i = 0; i < COUNT_OF(rig->unwinders); i++)
        unwinder_destroy(rig->unwinders[i]);
    space_destroy(rig->space);
    module_cache_destroy(rig->cache);
    target_destroy(rig->process);
    buffer_deinit(&rig->records);
}

static struct snapshot *capture(const struct unwind_rig *rig, pid_t tid,
                                const struct registers *registers)
{
    enum machine machine = rig->process->machine;
    struct snapshot *snapshot = snapshot_create(rig->process->pid, tid, machine);
    snapshot->registers = *registers;
    uint64_t start = registers->value[machine_info(machine)->sp] - arch_of(machine)->red_zone;
    struct stack_copy *copy = snapshot_add_copy(snapshot, start, COPY_SIZE);
    copy->size = target_read_memory(rig->process, start, copy->bytes, COPY_SIZE);
    snapshot->time = clock_unix();
    return snapshot;
}

struct snapshot *unwind_rig_stopped(const struct unwind_rig *rig, pid_t tid)
{
    struct stopped_registers stopped;
    require(arch_read_registers(tid, &stopped));
    return capture(rig, tid, &stopped.registers);
}

/* As psample does for a leaf whose caller was called through a pointer. */
static uint64_t read_by_stop(pid_t tid, unsigned number)
{
    struct stopped_registers stopped;
    require(ptrace(PTRACE_SEIZE, tid, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0 &&
            waitpid(tid, NULL, __WALL) == tid && arch_read_registers(tid, &stopped) &&
            ptrace(PTRACE_DETACH, tid, 0, 0) == 0);
    return stopped.registers.value[number];
}

struct snapshot *unwind_rig_blocked(const struct unwind_rig *rig, pid_t tid)
{
    struct thread_position position;
    WAIT_UNTIL(target_read_position(rig->process, tid, &position) && !position.running &&
               position.syscall != NO_SYSCALL);
    const struct machine_info *machine = machine_info(rig->process->machine);
    struct registers registers = {0};
    registers_set(&registers, machine->pc, position.pc);
    registers_set(&registers, machine->sp, position.sp);
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        registers_set(&registers, machine->syscall_arguments[i], position.arguments[i]);
    unsigned link = arch_of(rig->process->machine)->link_register;
    if (link)
        registers_set(&registers, link, read_by_stop(tid, link));
    struct snapshot *snapshot = capture(rig, tid, &registers);
    snapshot->blocked = true;
    return snapshot;
}

struct unwind_result unwind_rig_run(struct unwind_rig *rig, enum unwinder_kind kind,
                                    const struct snapshot *snapshot)
{
    struct unwind_result result;
    unwind(rig->unwinders[kind], rig->space, snapshot, true, &result);
    return result;
}

static struct error *count_stack(void *context, const struct record *record)
{
    struct stack_tally *tally = context;
    if (record->kind != RECORD_SAMPLE || record->sample.stack.end >= STACK_END_NOT_STOPPED)
        return NULL;
    const struct call_stack *stack = &record->sample.stack;
    tally->samples++;
    tally->running += record->sample.state == 'R';
    tally->whole += stack->end == STACK_WHOLE;
    tally->guessed += call_stack_has_guess(stack);
    tally->ends[stack->end]++;
    return NULL;
}

struct stack_tally tally_stacks(const char *recording)
{
    struct stack_tally tally = {0};
    require(error_report(recording_read(recording, (struct record_sink){count_stack, &tally})) ==
            0);
    return tally;
}

void require_whole_stacks(const char *recording, double share)
{
    struct stack_tally tally = tally_stacks(recording);
    if (!tally.samples || (double)tally.whole < share * (double)tally.samples)
        test_fail("%zu of %zu stacks are whole:\n%s", tally.whole, tally.samples,
                  run_shell("grep -E '^M:|;end=' '%s' | cut -c -900 | head -40", recording).out);
}

char *folded_stacks(const char *arguments)
{
    return run_ok("psample-report --format folded %s", arguments);
}
