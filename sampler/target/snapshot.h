/* What every way of capturing a thread yields, and all that an unwinder knows of the thread. */
#pragma once

#include "base/cleanup.h"
#include "format/record_sampling.h"
#include "sampler/arch/arch.h"
#include "sampler/target/heap_stack.h"
#include "sampler/target/lock_copies.h"

struct snapshot {
    int64_t time;         /* Unix */
    int64_t age;          /* how long before that the registers and stack were as shown */
    bool is_undated;      /* from a core: the time is only when that was read */
    int64_t clock_offset; /* its process's */
    pid_t pid, tid;
    enum machine machine;
    char state;                 /* as in /proc; R for a thread that was running or runnable */
    int32_t syscall;            /* NO_SYSCALL outside one */
    uint32_t count, waiting;    /* see struct sample_record */
    bool blocked;               /* read with no stop */
    bool continues_last;        /* it has only run to get back from the stop of its last sample */
    struct run_mark mark;       /* the thread is as shown for as long as this is unchanged */
    struct registers registers; /* for a blocked thread: pc, sp and the syscall's arguments */
    uint64_t thread_pointer;    /* 0 when unknown */
    struct stack_copy *copies;  /* the stack in use, then the pieces that it may lead to */
    size_t copy_count, copy_capacity;
    bool is_planned;          /* a stack plan chose the copies, and can choose better ones */
    enum stack_end why_empty; /* why there are no registers; STACK_WHOLE when there are */
    struct heap_stack heap;

    struct lock_copies locks;
    /* No sample, but the stack of a lock's holder, some microseconds of its running time after the
     * request. As a sample it would give the code that holds locks more than its share. */
    bool is_prompt;

    bool in_kernel;
    uint64_t *kernel_frames; /* innermost first; from malloc */
    size_t kernel_frame_count;
    /* The pc and the return addresses that the kernel found by frame pointers; from malloc. */
    uint64_t *frame_chain;
    size_t frame_chain_length;
};

/* Zeroed, but for syscall, which is NO_SYSCALL, and count, which is 1. */
struct snapshot *snapshot_create(pid_t pid, pid_t tid, enum machine machine);
/* Adds a copy of `size` bytes for the caller to fill. The caller may then lower its size. The
 * pointer lasts until the next is added. */
struct stack_copy *snapshot_add_copy(struct snapshot *snapshot, uint64_t address, size_t size);
/* False unless all the bytes are in one copy. */
bool snapshot_read(const struct snapshot *snapshot, uint64_t address, void *out, size_t size);
/* Makes it show the thread in the call of a blocked snapshot. It keeps its time, count and mark. */
void snapshot_copy_place(struct snapshot *snapshot, const struct snapshot *blocked);
void snapshot_destroy(struct snapshot *snapshot);
DEFINE_DESTROY(snapshot)
