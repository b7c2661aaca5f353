#include "sampler/engine/stop/stop.h"

#include "base/clock.h"
#include "sampler/engine/interruption.h"

#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

/* An exec or exit in mid-stop is the only reason for a blocked thread to take long. */
#define STOP_ONCE_PATIENCE (500 * NS_PER_MS)

bool stop_begin(pid_t tid)
{
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0)
        return false;
    /* If this fails the thread is exiting, and stop_poll will say so. */
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    return true;
}

void stop_mend_report(siginfo_t *info)
{
    enum { STOPPED = 0x7f, SYSCALL_TRAP = SIGTRAP | 0x80 };
    siginfo_t cause = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_STOP << 8};
    if (!info->si_pid || info->si_code != CLD_KILLED || info->si_status != STOPPED)
        return;
    ptrace(PTRACE_GETSIGINFO, info->si_pid, NULL, &cause);
    bool is_event =
        cause.si_code > UINT8_MAX || (cause.si_signo == SIGTRAP && cause.si_code == SYSCALL_TRAP);
    info->si_code = CLD_TRAPPED;
    info->si_status = is_event ? cause.si_code : cause.si_signo;
}

/* WNOWAIT leaves a signal with the thread, which then gets it even if we are killed. */
static struct brief_stop peek(void)
{
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) < 0)
        return (struct brief_stop){.kind = errno == ECHILD ? STOP_NO_TRACEES : STOP_NOT_YET};
    if (!info.si_pid)
        return (struct brief_stop){.kind = STOP_NOT_YET};
    stop_mend_report(&info);
    if (info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED)
        return (struct brief_stop){.kind = STOP_EXITED, .tid = info.si_pid};
    int signal = info.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_status;
    return (struct brief_stop){.kind = STOP_HELD, .tid = info.si_pid, .signal = signal};
}

struct brief_stop stop_poll(void)
{
    struct brief_stop stop = peek();
    if (stop.kind == STOP_EXITED && waitpid(stop.tid, &stop.status, WNOHANG | __WALL) != stop.tid)
        stop.kind = STOP_NOT_YET;
    return stop;
}

bool stop_read_registers(const struct brief_stop *stop, struct stopped_registers *registers)
{
    if (!arch_read_registers(stop->tid, registers))
        return false;
    interruption_hide(stop->tid, registers);
    return true;
}

bool stop_release(const struct brief_stop *stop)
{
    return ptrace(PTRACE_DETACH, stop->tid, NULL, (long)stop->signal) == 0;
}

struct single_stop {
    const struct target *process;
    pid_t tid;
    struct run_mark mark; /* it is left alone if it has run since */

    int64_t pause; /* 0 when it was left alone */
    bool has_registers;
    struct stopped_registers registers;
};

static bool is_still_blocked(const struct single_stop *single)
{
    struct thread_position position;
    struct run_mark mark;
    return target_read_position(single->process, single->tid, &position) && !position.running &&
           target_read_run_mark(single->process, single->tid, &mark) &&
           run_mark_unchanged(&single->mark, &mark);
}

static void *stop_from_own_thread(void *argument)
{
    struct single_stop *single = argument;
    if (!is_still_blocked(single))
        return NULL;
    int64_t start = clock_monotonic();
    if (!stop_begin(single->tid))
        return NULL;
    while (clock_monotonic() - start < STOP_ONCE_PATIENCE) {
        struct brief_stop stop = peek();
        if (stop.kind == STOP_HELD) {
            single->has_registers = stop_read_registers(&stop, &single->registers);
            stop_release(&stop);
        }
        /* An exit is left to the kernel, which tells the parent when this thread ends. */
        if (stop.kind != STOP_NOT_YET)
            break;
        usleep(20);
    }
    single->pause = clock_monotonic() - start;
    return NULL;
}

bool stop_blocked_thread(struct pipeline *pipeline, const struct target *process,
                         const struct snapshot *snapshot, struct registers *registers)
{
    struct single_stop single = {.process = process, .tid = snapshot->tid, .mark = snapshot->mark};
    struct thread_position position;
    pthread_t tracer;
    if (target_read_position(process, single.tid, &position) && !position.running &&
        interruption_is_unseen(process, single.tid, &position) &&
        pthread_create(&tracer, NULL, stop_from_own_thread, &single) == 0)
        pthread_join(tracer, NULL);
    if (single.pause)
        pipeline_count_pause(pipeline, single.pause);
    *registers = single.registers.registers;
    return single.has_registers;
}

void stop_reap_for_tracer(pid_t spared)
{
    for (;;) {
        /* __WCLONE leaves out our own children, unless they are traced. */
        siginfo_t info = {0};
        waitid(P_ALL, 0, &info, (int)(WEXITED | WNOHANG | WNOWAIT | __WCLONE));
        stop_mend_report(&info);
        if (!info.si_pid || info.si_pid == spared || info.si_code == CLD_TRAPPED)
            return;
        waitpid(info.si_pid, NULL, WNOHANG | __WALL);
    }
}
