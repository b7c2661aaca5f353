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

/* WNOWAIT leaves a signal with the thread, which then gets it even if we are killed. */
static struct stop peek(void)
{
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) < 0)
        return (struct stop){.kind = errno == ECHILD ? STOP_NO_TRACEES : STOP_NOT_YET};
    if (!info.si_pid)
        return (struct stop){.kind = STOP_NOT_YET};
    if (info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED)
        return (struct stop){.kind = STOP_EXITED, .tid = info.si_pid};
    int signal = info.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_status;
    return (struct stop){.kind = STOP_HELD, .tid = info.si_pid, .signal = signal};
}

struct stop stop_poll(void)
{
    struct stop stop = peek();
    if (stop.kind == STOP_EXITED && waitpid(stop.tid, &stop.status, WNOHANG | __WALL) != stop.tid)
        stop.kind = STOP_NOT_YET;
    return stop;
}

bool stop_read_registers(const struct stop *stop, struct stopped_registers *registers)
{
    if (!arch_read_registers(stop->tid, registers))
        return false;
    interruption_hide(stop->tid, registers);
    return true;
}

bool stop_release(const struct stop *stop)
{
    return ptrace(PTRACE_DETACH, stop->tid, NULL, (long)stop->signal) == 0;
}

static bool is_still_blocked(const struct single_stop *single)
{
    struct thread_position position;
    struct run_mark mark;
    return proc_read_position(single->process, single->tid, &position) && !position.running &&
           proc_read_run_mark(single->process, single->tid, &mark) &&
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
        struct stop stop = peek();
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

void stop_once(struct single_stop *single)
{
    pthread_t tracer;
    if (pthread_create(&tracer, NULL, stop_from_own_thread, single) == 0)
        pthread_join(tracer, NULL);
}

void stop_reap_for_tracer(pid_t spared)
{
    for (;;) {
        /* __WCLONE leaves out our own children, unless they are traced. */
        siginfo_t info = {0};
        waitid(P_ALL, 0, &info, (int)(WEXITED | WNOHANG | WNOWAIT | __WCLONE));
        if (!info.si_pid || info.si_pid == spared || info.si_code == CLD_TRAPPED)
            return;
        waitpid(info.si_pid, NULL, WNOHANG | __WALL);
    }
}
