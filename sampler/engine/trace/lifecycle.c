/* Threads and processes that begin, call exec, and end. */
#include "format/syscalls.h"
#include "sampler/engine/trace/auxv.h"
#include "sampler/engine/trace/tracer.h"

#include <elf.h>
#include <sched.h>
#include <sys/ptrace.h>

bool syscall_spawns(enum machine machine, int32_t number)
{
    return syscall_row_of(machine, number)->classes & CLASS_SPAWNS;
}

static bool is_announced_by_us(const struct tracer *tracer, const struct traced_process *process)
{
    return process->is_target && !tracer->engine.ops->replaces_rounds;
}

static bool child_shares_memory(const struct tracee *parent)
{
    struct stopped_registers stopped;
    if (!arch_read_registers(parent->tid, &stopped))
        return false;
    uint64_t flags = stopped.registers.value[machine_info(stopped.machine)->syscall_arguments[0]];
    if (stopped.syscall == syscall_number(stopped.machine, "clone3"))
        return parent->process->proc &&
               target_read_memory(parent->process->proc, flags, &flags, sizeof flags) &&
               flags & CLONE_VM;
    if (stopped.syscall == syscall_number(stopped.machine, "clone"))
        return flags & CLONE_VM;
    return stopped.syscall == syscall_number(stopped.machine, "vfork");
}

static struct traced_process *add_child_process(struct tracer *tracer, const struct tracee *parent,
                                                pid_t pid)
{
    const struct target_settings *targets = &tracer->host.settings->targets;
    bool follows = (targets->follow_children || tracer->host.launched) &&
                   (!parent || parent->process->is_target);
    struct traced_process *process = tracer_add_process(tracer, pid, follows);
    if (parent && parent->process->space)
        process->space = probed_space_inherit(parent->process->space, process->proc,
                                              child_shares_memory(parent), follows);
    return process;
}

/* `parent` is NULL when unknown. */
static struct tracee *add_child(struct tracer *tracer, struct tracee *parent, pid_t tid,
                                int64_t time)
{
    struct thread_status status;
    if (tracer_find(tracer, tid) || !proc_read_status_of(tid, &status))
        return NULL;
    struct traced_process *process = tracer_find_process(tracer, status.pid);
    if (!process)
        process = add_child_process(tracer, parent, status.pid);
    struct tracee *child = tracer_add(tracer, process, tid);
    child->trap_follows = true;

    if (parent && process->is_target)
        trace_writer_post(
            &tracer->writer,
            &(struct record){RECORD_SPAWN, .spawn = {clock_to_unix(time), parent->process->pid,
                                                     parent->tid, process->pid, tid}});
    if (is_announced_by_us(tracer, process))
        SINK(tracer->host.sink, notice_thread, process->pid, tid);
    return child;
}

struct tracee *lifecycle_spawn(struct tracer *tracer, struct tracee *parent, int64_t time)
{
    unsigned long tid;
    if (ptrace(PTRACE_GETEVENTMSG, parent->tid, 0, &tid))
        return NULL;
    return add_child(tracer, parent, (pid_t)tid, time);
}

struct tracee *lifecycle_adopt(struct tracer *tracer, pid_t tid)
{
    return add_child(tracer, NULL, tid, 0);
}

/* The kernel has ended the other threads, and given the caller the leader's id. */
static void replace_leader(struct tracer *tracer, struct tracee *caller, const struct stop *stop)
{
    struct tracee *leader = tracer_find(tracer, stop->tid);
    if (leader)
        tracer_remove(tracer, leader);
    pid_t former = caller->tid;
    tracer_rename(tracer, caller, stop->tid);
    if (is_announced_by_us(tracer, caller->process))
        SINK(tracer->host.sink, notice_exit, stop->tid, former, 0, clock_unix());
}

static void post_exec(struct tracer *tracer, const struct tracee *tracee, pid_t former,
                      int64_t time)
{
    const struct traced_process *process = tracee->process;
    CLEANUP(buffer_deinit) struct buffer path = {0};
    struct argument memory = {.process = process->proc};
    if (process->proc && !argument_read_string(&memory, auxv_read(process->proc, AT_EXECFN), &path))
        proc_read_link(process->proc, "exe", &path);
    trace_writer_post(&tracer->writer,
                      &(struct record){RECORD_EXEC, .exec = {clock_to_unix(time), process->pid,
                                                             former, buffer_string(&path)}});
}

struct tracee *lifecycle_exec(struct tracer *tracer, const struct stop *stop)
{
    unsigned long former = (unsigned long)stop->tid;
    ptrace(PTRACE_GETEVENTMSG, stop->tid, 0, &former);
    struct tracee *tracee = tracer_find(tracer, (pid_t)former);
    if (!tracee)
        tracee = tracer_find(tracer, stop->tid);
    if (!tracee)
        return NULL;
    if (tracee->probes)
        probed_thread_destroy(TAKE(tracee->probes), CALL_UNWOUND);
    syscall_record_leave_program(&tracer->writer, &tracee->call, stop->time);
    if (tracee->tid != stop->tid)
        replace_leader(tracer, tracee, stop);

    struct traced_process *process = tracee->process;
    if (process->space)
        probed_space_destroy(TAKE(process->space));
    process->before_exec = false;
    traced_process_reopen(process);
    if (process->is_target)
        post_exec(tracer, tracee, (pid_t)former, stop->time);
    if (is_announced_by_us(tracer, process))
        SINK(tracer->host.sink, notice_exec, process->pid);
    tracer_place_probes(tracer, process);
    return tracee;
}

/* A thread that is killed in fork skips the event, but its child lives, breakpoints and all. */
static struct tracee *add_unreported_child(struct tracer *tracer, struct tracee *parent,
                                           int64_t time)
{
    CLEANUP_ARRAY struct id_array children = {0};
    struct thread_status status;
    if (parent->process->proc)
        proc_list_children(parent->process->proc, parent->tid, &children);
    ARRAY_FOR_EACH(pid, &children)
        if (!tracer_find(tracer, *pid) && proc_read_status_of(*pid, &status) &&
            status.tracer == gettid())
            return add_child(tracer, parent, *pid, time);
    return NULL;
}

struct tracee *lifecycle_exiting(struct tracer *tracer, struct tracee *tracee, int64_t time)
{
    struct stopped_registers stopped = {.syscall = NO_SYSCALL};
    arch_read_registers(tracee->tid, &stopped);
    struct tracee *child = syscall_spawns(stopped.machine, stopped.syscall)
                               ? add_unreported_child(tracer, tracee, time)
                               : NULL;
    bool ends_alone = stopped.syscall == syscall_number(stopped.machine, "exit");
    tracer_finish_thread(tracer, tracee, ends_alone ? CALL_UNWOUND : CALL_UNFINISHED);
    tracee->exiting = true;
    return child;
}

void lifecycle_gone(struct tracer *tracer, struct tracee *tracee, int status)
{
    pid_t pid = tracee->process->pid, tid = tracee->tid;
    bool announce = is_announced_by_us(tracer, tracee->process);
    /* A leader that was a zombie at the attach is not ours, and we hear nothing of it. */
    bool ends_process = tid != pid && tracee->process->thread_count == 1;
    tracer_remove(tracer, tracee);
    if (announce)
        SINK(tracer->host.sink, notice_exit, pid, tid, status, clock_unix());
    if (announce && ends_process)
        SINK(tracer->host.sink, notice_exit, pid, pid, status, clock_unix());
    if (tid == pid)
        SINK(tracer->host.sink, notice_reaped, pid, status);
}
