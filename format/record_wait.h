/* Evidence of what blocked threads wait for. */
#pragma once

#include "format/record_sampling.h"

#define WAIT_RECORD_KINDS(X) \
    X(WAIT, wait)            \
    X(DEADLOCK, deadlock)    \
    X(SPIN, spin)            \
    X(SYMPTOM, symptom)      \
    X(CORE, core)

enum wait_kind {
    WAIT_OTHER,
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_JOIN,
    WAIT_CONDVAR,
    WAIT_SEMAPHORE,
    WAIT_BARRIER,
    WAIT_FUTEX, /* one that is none of the above, as far as its memory tells */
    WAIT_PIPE,
    WAIT_SOCKET,
    WAIT_FILE, /* any other descriptor, or a path */
    WAIT_POLL,
    WAIT_SELECT,
    WAIT_EPOLL,
    WAIT_FLOCK,
    WAIT_FCNTL,
    WAIT_CHILD,
    WAIT_VFORK,
    WAIT_SLEEP,
    WAIT_SIGNAL,
    WAIT_ONCE,        /* for an initialiser that runs once: a static guard, a class, an import */
    WAIT_QUEUE,       /* to take from one (ACCESS_READ) or put into it (ACCESS_WRITE); a channel */
    WAIT_FUTURE,      /* for a result, an event, a latch or a wait group */
    WAIT_RUNTIME,     /* for the runtime itself: the GIL, a safepoint */
    WAIT_RING,        /* for completions of io_uring */
    WAIT_SERVER_LOCK, /* on a row or a table of a database */
    WAIT_KIND_COUNT,
};

enum wait_access {
    ACCESS_NONE,
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_ACCEPT,
    ACCESS_CONNECT,
    ACCESS_OPEN
};

/* Which processes a search for holders could not cover. The widest gap is last. */
enum wait_unseen {
    UNSEEN_NONE,
    UNSEEN_UNREADABLE,
    UNSEEN_HIDDEN,    /* by hidepid */
    UNSEEN_NAMESPACE, /* outside psample's pid namespace */
    UNSEEN_HOST,      /* all others, and the target's own descriptors: it is a core */
};

/* What a wait is for, where more is known than its kind says. */
enum wait_purpose {
    PURPOSE_UNKNOWN,
    PURPOSE_WORK,     /* it has nothing to do, and waits for more */
    PURPOSE_RESULT,   /* it cannot go on until its holders, or with none some other thread, act */
    PURPOSE_FORSAKEN, /* by inference, nothing is left that could end it */
};

extern const char *const wait_kind_words[], *const wait_access_words[];

/* The words in a recording and in JSON. NULL for ACCESS_NONE and UNSEEN_NONE. */
const char *wait_kind_name(enum wait_kind kind);
const char *wait_access_name(enum wait_access access);
const char *wait_unseen_name(enum wait_unseen unseen);

static inline bool wait_kind_is_lock(enum wait_kind kind)
{
    return kind == WAIT_MUTEX || kind == WAIT_RWLOCK || kind == WAIT_FLOCK || kind == WAIT_FCNTL ||
           kind == WAIT_ONCE || kind == WAIT_RUNTIME || kind == WAIT_SERVER_LOCK;
}

/* What the thread waits for in its latest sample. A later one for the same sample replaces it. Ids
 * are as psample sees them, whatever the target's pid namespace. Lists in strings have a newline
 * between items. */
struct wait_record {
    int64_t time;  /* when it was read */
    int64_t since; /* from when it has been seen, with no sign that the object changed hands */
    pid_t pid, tid;
    enum wait_kind kind;
    enum wait_access access;
    /* `type`, `object` and `detail` are for people: decide nothing by their text. */
    const char *type;   /* "recursive", "process-shared", "tcp", "unix", "ofd" */
    uint64_t address;   /* of a lock or futex in the target */
    const char *object; /* a path, "pipe:[7]", "10.0.0.1:41000 -> 10.0.0.2:5432" */
    const char *detail; /* a sentence with no full stop: the evidence, or where to look next */
    enum wait_purpose purpose;
    bool shared;      /* other processes may use the lock or futex */
    bool read_locked; /* readers hold the rwlock */
    bool connected;   /* a TCP or UDP socket has a peer */
    bool has_fd;
    int32_t fd;
    bool has_queues;
    uint64_t receive_queue, send_queue; /* of a socket: bytes, or connections for a listener */
    uint32_t member_count;              /* of the set of poll, select or epoll */
    const char *members;                /* the first few: "3 tcp 0.0.0.0:80 (listening)" */
    const char *peers; /* its TCP sockets: "20 connections to 10.0.0.2:80, silent for 45 s" */
    bool unanswered;   /* a request was sent on the socket, or on one of the set, and nothing came
                          back */
    int64_t silent;    /* how long no data has passed there; 0 when unknown */

    struct id_list holders; /* the owner of a lock, the other end of a pipe, the awaited children */
    bool holders_are_processes;
    bool holders_inferred;    /* the object does not record them */
    bool needs_all_holders;   /* as of readers; otherwise any one of them can end the wait */
    const char *holder_names; /* of processes */
    pid_t
        gone_holder; /* the owner that the lock records, in the target's namespace, if it is gone */
    enum wait_unseen unseen;
    bool unread; /* a futex of a C library that is too new: it may be any object */

    int32_t handled_signal; /* whose handler the thread is in; 0 for none, or when unknown */
    bool timer_may_end;     /* the handler of a timer's signal may end the wait */
    bool retries; /* it sleeps between tries of a lock, and the timeout is that of one sleep */
    bool timed;
    int64_t timeout; /* as given, or what was left until a deadline; 0 when unknown */
    const char *wchan, *kernel_stack;
};

/* Proof: none of these threads waits with a timeout, only others among them could end its wait, and
 * none ran while all their wait records were read. It holds until one has a new sample or exits. It
 * is as sure as their holders are. */
struct deadlock_record {
    int64_t time;
    struct id_list threads;
};

/* The thread has been running since `since` with no sign of getting anywhere. It holds until the
 * thread's next spin record; one with no `since` says that it has left the loop. */
struct spin_record {
    int64_t time, since;
    pid_t pid, tid;
    bool repeats; /* its registers keep taking the same values; otherwise it only counts */
};

enum symptom_kind {
    SYMPTOM_UNKNOWN,
    SYMPTOM_LOOP,    /* the thread's event loop has not been back to its poll */
    SYMPTOM_BACKLOG, /* nothing has been accepted from a listener's queue */
    SYMPTOM_FROZEN,  /* by a cgroup */
};

/* The word in a recording and in JSON. */
const char *symptom_kind_name(enum symptom_kind kind);

/* A sign of a hang that no one wait shows. It holds until the next of its kind for that thread or
 * process; one with no `since` says that it is over. */
struct symptom_record {
    int64_t time, since;
    pid_t pid, tid; /* tid is 0 but for a loop */
    enum symptom_kind kind;
    const char *object;    /* the family of the loop, the listener's address, the cgroup */
    uint32_t count, limit; /* of the queue */
    int64_t waited;        /* by its first connection; 0 when unknown */
};

/* The process's samples come from a core file. They are one instant, and the recording's times only
 * say when the core was read. */
struct core_record {
    pid_t pid;
    int32_t signal; /* that ended it; 0 if it lived on */
    pid_t tid;      /* the thread that took the signal */
    pid_t sender;   /* a process, as this one knew it; 0 when unknown, or for the kernel */
    bool crashed;   /* the signal is a fault, or came from the process itself */
    bool has_address;
    uint64_t address; /* of a fault */
};

/* What a core lacks. */
#define NOTE_CORE_CUT "core-cut"
#define NOTE_CORE_BINARIES "core-binaries"
#define NOTE_CORE_IDS "core-ids"
#define NOTE_CORE_UNVERIFIED "core-unverified"
