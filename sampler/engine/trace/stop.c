#include "sampler/engine/trace/stop.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

enum { SYSCALL_TRAP = SIGTRAP | 0x80 };

static enum stop_kind kind_of_stop(int event, int signal)
{
    switch (event) {
    case 0:
        return signal == SYSCALL_TRAP ? STOP_SYSCALL : STOP_SIGNAL;
    case PTRACE_EVENT_CLONE:
    case PTRACE_EVENT_FORK:
        return STOP_SPAWN;
    case PTRACE_EVENT_VFORK:
        return STOP_VFORK;
    case PTRACE_EVENT_VFORK_DONE:
        return STOP_VFORK_DONE;
    case PTRACE_EVENT_EXEC:
        return STOP_EXEC;
    case PTRACE_EVENT_EXIT:
        return STOP_EXITING;
    default:
        return signal == SIGTRAP ? STOP_TRAP : STOP_GROUP;
    }
}

struct stop stop_classify(pid_t tid, int code, int status)
{
    struct stop stop = {.kind = STOP_GONE, .tid = tid};
    if (code == CLD_EXITED) {
        stop.status = W_EXITCODE(status, 0);
    } else if (code == CLD_KILLED || code == CLD_DUMPED) {
        stop.status = status | (code == CLD_DUMPED ? WCOREFLAG : 0);
    } else {
        stop.kind = kind_of_stop(status >> 8, status & 0xff);
        if (stop.kind == STOP_SIGNAL || stop.kind == STOP_GROUP)
            stop.signal = status & 0xff;
    }
    return stop;
}
