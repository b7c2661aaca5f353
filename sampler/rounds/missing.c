#include "sampler/rounds/missing.h"

#include "format/missing.h"

void missing_note(struct targets *targets, const struct target_thread *thread,
                  const struct snapshot *snapshot)
{
    struct missing_notes *noted = &targets->missing;
    enum run_mark_source source = snapshot->mark.source;
    /* Any kernel has only zeros for a thread that is yet to run. */
    if (!noted->schedstat && source != RUN_MARK_SCHEDSTAT &&
        (snapshot->blocked || snapshot->mark.run_time)) {
        noted->schedstat = true;
        pipeline_post_note(targets->pipeline, NOTE_MISSING_SCHEDSTAT, 0, 1, false,
                           "/proc/PID/task/TID/schedstat is missing or zero, so waits for a CPU "
                           "do not show, and that a thread has not run is inferred from %s",
                           source == RUN_MARK_SWITCHES
                               ? "its context switches"
                               : "its CPU time, its I/O and its stack, which can miss a short run");
    }
    if (!noted->ids && thread->inner_tid == INNER_ID_UNKNOWN && snapshot->blocked) {
        noted->ids = true;
        pipeline_post_note(targets->pipeline, NOTE_MISSING_IDS, 0, 1, false,
                           "/proc has no NSpid (Linux 4.1), and process %d has another pid "
                           "namespace with no /proc to read, so the threads that its locks name "
                           "cannot be found; run psample inside the namespace",
                           thread->process->pid);
    }
}

void missing_note_syscall_file(struct targets *targets)
{
    struct missing_notes *noted = &targets->missing;
    if (noted->syscall)
        return;
    bool is_shown = targets->settings->hang.dump && !targets->settings->hang.json;
    bool may_stop = stop_policy_allows_stops(targets);
    pipeline_post_note(
        targets->pipeline, NOTE_MISSING_SYSCALL, 0, 1,
        !targets->warned_of_syscall_file && !is_shown,
        "/proc/PID/task/TID/syscall is missing, as in gVisor, so %s",
        may_stop ? "each wait is read by a ptrace stop. That can start a timeout over, or give a "
                   "large transfer a short count; --no-stop never stops a thread"
                 : "only a stop could show where a thread waits, and --no-stop and --engine perf "
                   "make none");
    noted->syscall = targets->warned_of_syscall_file = true;
}

void missing_note_full_pipe(struct targets *targets, pid_t pid, int32_t fd)
{
    if (!targets->missing.stops)
        pipeline_post_note(
            targets->pipeline, NOTE_MISSING_STOPS, 0, 1, false,
            "fd %d of process %d is a full pipe. A thread may be stuck in a write to "
            "it, which a stop could cut short, so the waits of that process were "
            "not read; --engine ptrace takes the risk",
            fd, pid);
    targets->missing.stops = true;
}
