/* What a wait reports of a traced thread, as a value. */
#pragma once

#include <signal.h>
#include <stdint.h>

enum stop_kind {
    STOP_SYSCALL, /* at entry or exit */
    STOP_SIGNAL,  /* about to be delivered */
    STOP_GROUP,   /* job control */
    STOP_TRAP,    /* our interrupt, a new thread's first stop, or the end of a group stop */
    STOP_SPAWN,   /* clone or fork has made a child */
    STOP_VFORK,   /* the same, and the caller will wait for it */
    STOP_VFORK_DONE,
    STOP_EXEC,
    STOP_EXITING,
    STOP_GONE,
};

struct stop {
    enum stop_kind kind;
    pid_t tid;
    int signal;   /* for STOP_SIGNAL and STOP_GROUP */
    int status;   /* for STOP_GONE, as from wait */
    int64_t time; /* monotonic */
};

/* From waitid's si_code and si_status, for a thread seized with PTRACE_O_TRACESYSGOOD. */
struct stop stop_classify(pid_t tid, int code, int status);
