/* All that the sampler knows of one syscall: how it is shown, what it waits for and for how long,
 * and what an interrupt does to it. The rows are in syscall_rows.c. */
#pragma once

#include "format/machine.h"
#include "format/record_wait.h"

/* As in strace. */
enum syscall_class {
    CLASS_FILE = 1 << 0,
    CLASS_DESCRIPTOR = 1 << 1,
    CLASS_NETWORK = 1 << 2,
    CLASS_PROCESS = 1 << 3,
    CLASS_MEMORY = 1 << 4,
    CLASS_SIGNAL = 1 << 5,
    CLASS_IPC = 1 << 6,
    CLASS_CREDENTIALS = 1 << 7,
    CLASS_CLOCK = 1 << 8,
    CLASS_STAT = 1 << 9,
    CLASS_STATFS = 1 << 10,
    /* Not for users: after it, a descriptor's number may stand for another path. */
    CLASS_RENAMES_DESCRIPTORS = 1 << 11,
    CLASS_SPAWNS = 1 << 12, /* nor this one */
};

/* What it waits for. */
enum call_shape {
    SHAPE_OTHER,
    SHAPE_FUTEX,
    SHAPE_DESCRIPTOR,
    SHAPE_SPLICE, /* between two descriptors, either of which may be what blocks */
    SHAPE_PATH,
    SHAPE_POLL,
    SHAPE_SELECT,
    SHAPE_EPOLL,
    SHAPE_FLOCK,
    SHAPE_FCNTL,
    SHAPE_WAIT4,
    SHAPE_WAITID,
    SHAPE_CLONE,
    SHAPE_SLEEP,
    SHAPE_SIGNAL,
    SHAPE_SYSV_SEMAPHORE,
    SHAPE_FUTEX_VECTOR,
    SHAPE_RING,
    SHAPE_RESTART,
};

enum timeout_form {
    TIMEOUT_NONE,
    TIMEOUT_MILLISECONDS,
    TIMEOUT_TIMESPEC,
    TIMEOUT_TIMESPEC64,
    TIMEOUT_TIMEVAL,
    TIMEOUT_HIDDEN, /* only the kernel has it */
};

/* To a signal that has no handler, which is what an interrupt is to it. */
enum reaction {
    UNVOUCHED,
    UNHARMED, /* does not look for signals, or does nothing and can be made again */
    FAILS,  /* with EINTR whenever it is woken, and its timeout starts over when it is made again */
    CLOSES, /* has given up its descriptor even when it fails */
    VARIES, /* by driver; only a positive result can be a partial one */

    /* These go on by themselves, with their timeout kept. */
    RESTARTS,
    SLEEPS, /* through restart_syscall, as the next two can */
    POLLS,
    WAITS_ON_FUTEX,

    /* These return what they have done so far. */
    SENDS,          /* if it has to wait for room */
    RECEIVES,       /* with MSG_WAITALL */
    READS,          /* from a terminal, /dev/zero or the random devices */
    MOVES_MESSAGES, /* if it has to wait between two */
    GENERATES,
    SENDS_FILE,
    COPIES,
    COLLECTS, /* waits for a number of events */
    SUBMITS_AND_WAITS,

    MULTIPLEXES, /* i386's socketcall */
};

static inline bool reaction_goes_on(enum reaction reaction)
{
    return reaction >= RESTARTS && reaction <= WAITS_ON_FUTEX;
}

static inline bool reaction_is_always_safe(enum reaction reaction)
{
#ifdef __aarch64__
    if (reaction == FAILS) /* see engine/forgotten_call.h */
        return false;
#endif
    return reaction == UNHARMED || reaction == FAILS || reaction_goes_on(reaction);
}

enum size_form { SIZE_PLAIN, SIZE_VECTOR, SIZE_MESSAGE };

struct syscall_row {
    const char *names; /* of the calls that share it, with spaces between */
    /* Each word is an argument type or a constant set, and a last word "=TYPE" gives the result.
     * NULL for six numbers in hex. */
    const char *types;
    const char *types_on_i386; /* NULL for the same */
    unsigned classes;

    enum call_shape shape;
    enum wait_access access;
    enum timeout_form timeout_form;
    int timeout_errno; /* 0 if it returns 0 when its time is up */

    enum reaction reaction;
    enum size_form size_form;

    uint8_t subject_argument; /* the descriptor, the path or the futex */
    uint8_t timeout_argument;
    uint8_t size_argument;  /* how much it asks for */
    uint8_t flags_argument; /* 0 for none */
};

extern const struct syscall_row syscall_rows[];
extern const size_t syscall_row_count;

/* Never NULL: a call that has no row gets one of zeros. The name may be NULL. */
const struct syscall_row *syscall_row_named(const char *name);
const struct syscall_row *syscall_row_of(enum machine machine, int64_t number);

/* i386 programs reach the socket calls through one, with their arguments in memory. */
struct socket_call {
    const char *name; /* NULL for an unknown one */
    unsigned argument_count;
};

struct socket_call socket_call_of(uint64_t number);

/* Whether its timeout is a length that starts over if the call is made again. */
bool syscall_timeout_starts_over(const struct syscall_row *row, const uint64_t *arguments);
