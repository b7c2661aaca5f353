/* The tables of traced threads and processes. */
#include "sampler/engine/trace/sample_probe.h"
#include "sampler/engine/trace/syscall_probe.h"

#include <sys/ptrace.h>

struct traced_process *tracer_find_process(const struct tracer *tracer, pid_t pid)
{
    struct traced_process *process;
    HASH_FIND_INT(tracer->processes, &pid, process);
    return process;
}

void traced_process_reopen(struct traced_process *process)
{
    target_cleanup(&process->proc);
    process->proc = NULL;
    error_destroy(live_target_open(process->pid, &process->proc));
}

struct traced_process *tracer_add_process(struct tracer *tracer, pid_t pid, bool is_target)
{
    struct traced_process *process = mem_zalloc(1, sizeof *process);
    process->pid = pid;
    process->is_target = is_target;
    traced_process_reopen(process);
    HASH_ADD_INT(tracer->processes, pid, process);
    return process;
}

static void probe_thread(struct tracee *tracee)
{
    const struct traced_process *process = tracee->process;
    if (process->space && !tracee->exiting)
        tracee->probes =
            probed_thread_create(process->space, process->pid, tracee->tid, process->is_target);
}

void tracer_give_space(struct tracer *tracer, struct traced_process *process,
                       struct probed_space *space)
{
    process->space = space;
    for (struct tracee *tracee = tracer->tracees; tracee; tracee = tracee->hh.next)
        if (tracee->process == process)
            probe_thread(tracee);
}

void tracer_place_probes(struct tracer *tracer, struct traced_process *process)
{
    if (tracer->probing && process->is_target && !process->before_exec && process->proc)
        tracer_give_space(tracer, process, probed_space_create(tracer->functions, process->proc));
}

struct tracee *tracer_find(const struct tracer *tracer, pid_t tid)
{
    struct tracee *tracee;
    HASH_FIND_INT(tracer->tracees, &tid, tracee);
    return tracee;
}

struct tracee *tracer_add(struct tracer *tracer, struct traced_process *process, pid_t tid)
{
    struct tracee *tracee = mem_zalloc(1, sizeof *tracee);
    tracee->tid = tid;
    tracee->process = process;
    process->thread_count++;
    HASH_ADD_INT(tracer->tracees, tid, tracee);
    probe_thread(tracee);
    return tracee;
}

void tracer_rename(struct tracer *tracer, struct tracee *tracee, pid_t tid)
{
    sample_probe_give_up(tracer, tracee);
    HASH_DEL(tracer->tracees, tracee);
    tracee->tid = tid;
    HASH_ADD_INT(tracer->tracees, tid, tracee);
}

void tracer_finish_thread(struct tracer *tracer, struct tracee *tracee, enum call_end calls_end)
{
    syscall_probe_abandon(tracer, tracee);
    sample_probe_give_up(tracer, tracee);
    if (tracee->probes)
        probed_thread_destroy(TAKE(tracee->probes), calls_end);
}

static void remove_process(struct tracer *tracer, struct traced_process *process)
{
    HASH_DEL(tracer->processes, process);
    if (process->space)
        probed_space_destroy(process->space);
    target_cleanup(&process->proc);
    free(process);
}

void tracer_remove(struct tracer *tracer, struct tracee *tracee)
{
    tracer_finish_thread(tracer, tracee, CALL_UNFINISHED);
    HASH_DEL(tracer->tracees, tracee);
    if (--tracee->process->thread_count == 0)
        remove_process(tracer, tracee->process);
    traced_syscall_deinit(&tracee->call);
    free(tracee);
}

void tracee_interrupt(struct tracee *tracee)
{
    tracee->spared = false;
    if (ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0) == 0)
        tracee->disturbed = true;
}

void tracer_fail(struct tracer *tracer, struct error *error)
{
    if (tracer->failure)
        error_destroy(error);
    else
        tracer->failure = error;
}
