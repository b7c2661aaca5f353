/* Records from tracing, and from imported traces. Each names its own process and thread. */
#pragma once

#include "format/record_sampling.h"

/* Topics of notes that say that some calls are missing. */
#define NOTE_FILTERED "filtered"
#define NOTE_LOST_CALLS "lost-syscalls"
#define NOTE_LOST_EVENTS "lost-events"
#define NOTE_SKIPPED_EVENTS "skipped-events"
#define NOTE_LOST_RECORDS "lost-records"

/* Written when the call ends, or when tracing does. Of one that is under_way with a duration of -1,
 * only the return was seen, at `time`. */
struct syscall_record {
    int64_t time;     /* of entry */
    int64_t duration; /* -1 when unknown */
    pid_t pid, tid;
    const char *name;
    const char *arguments; /* in strace's manner, with no parentheses */
    const char *result;    /* "3</etc/passwd>", "-1 ENOENT (No such file or directory)", "?" */
    int64_t value;         /* the result as a number: -1 on an error */
    const char *error;     /* "ENOENT", or NULL */
    bool under_way;        /* entered before tracing began, so time is when it was first seen */
    bool unfinished;       /* its return was not seen, so duration is to the last sight of it */
};

/* The stack at entry of the thread's next syscall record. */
struct syscall_stack_record {
    pid_t pid, tid;
    struct call_stack stack;
};

struct signal_record {
    int64_t time;
    pid_t pid, tid;
    const char *name;    /* "SIGCHLD" */
    const char *details; /* "{si_signo=SIGCHLD, si_code=CLD_EXITED, ...}" */
};

/* clone, fork or vfork made a thread or a process. */
struct spawn_record {
    int64_t time;
    pid_t pid, tid;             /* of the caller */
    pid_t child_pid, child_tid; /* equal for a new process */
};

/* A successful exec. */
struct exec_record {
    int64_t time;
    pid_t pid, former_tid;
    const char *path;
};

enum call_end { CALL_RETURNED, CALL_UNWOUND, CALL_UNFINISHED, CALL_END_COUNT };

/* One call of a traced function, written when it ends: so in each thread, callees come first. */
struct call_record {
    int64_t time; /* of entry */
    int64_t duration;
    int64_t self; /* the duration less that of the traced calls inside it */
    pid_t pid, tid;
    const char *function; /* demangled */
    uint32_t depth;       /* traced calls of this thread around it */
    enum call_end end;
};

/* What function tracing adds to each call, as measured when it began. */
struct probe_cost_record {
    const char *engine;
    int64_t cost;
};
