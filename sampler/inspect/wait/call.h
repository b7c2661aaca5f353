/* What the syscall of a blocked thread and its arguments say, before anything else is read. */
#pragma once

#include "sampler/common/syscall_row.h"
#include "sampler/target/snapshot.h"

/* Reads the target's memory, or a copy of it. False unless all the bytes are there. */
struct memory_source {
    bool (*read)(const void *context, uint64_t address, void *out, size_t size);
    const void *context;
};

struct wait_call {
    enum machine machine;
    const struct syscall_row *row;
    enum call_shape shape;
    enum wait_access access;
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
    uint64_t subject; /* the argument that is the descriptor, the path or the futex */
    uint64_t sp, pc;
    int64_t time;         /* of the sample */
    int64_t clock_offset; /* as in struct target */
    uint32_t landmarks;   /* a bit for each that is on its stack */
    bool in_handler;      /* of a signal; set by whoever has its stack */
    bool timed;
    int64_t timeout; /* 0 when unknown */
    bool searched;   /* for refused_mutex, which is too costly to do twice */
    uint64_t refused_mutex;
};

/* Reads only the snapshot, so it is cheap enough for every sample. */
void wait_call_init(struct wait_call *call, const struct snapshot *snapshot);
/* Finds the call behind restart_syscall, by where the thread sleeps in the kernel. */
void wait_call_resolve_restart(struct wait_call *call, const char *wchan);
/* Reads the length of the timeout, if the snapshot did not hold it. */
void wait_call_read_timeout(struct wait_call *call, struct memory_source memory);

/* The futex operation without its flags. */
unsigned wait_call_futex_command(const struct wait_call *call);

static inline bool wait_call_same_place(const struct wait_call *left, const struct wait_call *right)
{
    return left->sp == right->sp && left->pc == right->pc && left->subject == right->subject;
}
