/* The whole contract of a language runtime: one folder that defines a struct runtime_ops, and one
 * row in runtime.c. All runs on the recording thread, stops nothing, and trusts nothing it reads.
 */
#pragma once

#include "format/stack_text.h"
#include "sampler/target/snapshot.h"
#include "sampler/target/space/region.h"

struct inquiry;

/* It lasts as long as the runtime's state. */
struct runtime_host {
    const struct settings *settings;
    const struct target *target;
    struct space *space;
    struct runtime_names *names;
    struct record_sink sink; /* never fails */
};

struct runtime_sample {
    const struct snapshot *snapshot;
    struct call_stack native;          /* with no kernel frames; it may have no frames at all */
    const struct registers *registers; /* those known in each of its frames */
};

/* What a sample says that its syscall does not. */
struct runtime_hints {
    bool wants_lock; /* so a wait that keeps timing out is one wait */
    /* Not 0 while the thread's event loop is away from its poll, and the same for one callback. */
    uint64_t loop_turn;
    bool internal; /* runtime_weave sets it from the stack's */
};

/* It starts empty. The strings must last until the next call. */
struct runtime_stack {
    /* Innermost first: native frames, with FRAME_HIDDEN on those that the language's stand for, and
     * FRAME_RUNTIME ones between them. With none, the native stack is recorded as it is. */
    struct frame_array frames;
    enum stack_end end;
    bool describes_thread; /* the next three are known */
    const char *name, *state;
    bool internal;
    struct runtime_hints hints;
    /* For a runtime whose frames are not on the stack: how to copy them with this thread's next
     * snapshots, and with the first ones of a new thread. */
    struct heap_plan heap_plan, first_heap_plan;
    bool retries_wait; /* it will wake only to wait again, so ask still_waits */
};

struct runtime_watch {
    bool wants_more;    /* a longer --dump would tell more */
    int64_t hung_since; /* its tasks have been hung since this Unix time; 0 if they are not */
};

/* All but the first three may be NULL. */
struct runtime_ops {
    const char *language;
    /* Asked of every module of every process, so a NULL must be cheap. The runtime need not have
     * started yet. The region lasts only for the call. */
    void *(*open)(const struct runtime_host *host, const struct region *region);
    void (*close)(void *state);
    /* For every sample. A blocked thread has no other until it has run. */
    void (*read_stack)(void *state, const struct runtime_sample *sample, struct runtime_stack *out);
    /* Improves on the inquiry's finding, which has what the kernel and the C library say. */
    void (*explain_wait)(void *state, const struct inquiry *inquiry);
    /* At least four times a second, with the Unix time. `last` is set just before the file or the
     * segment ends, which is when tasks are sent. */
    struct runtime_watch (*tick)(void *state, int64_t now, bool last);
    /* Whether a thread that is found running cannot have left the wait of its last sample. That
     * sample then stands for this one: on a busy machine such a thread is seldom seen asleep. */
    bool (*still_waits)(void *state, pid_t tid);
    void (*thread_gone)(void *state, pid_t tid);
    /* Its frames say so much that a blocked thread is never stopped for its registers. */
    bool spares_blocked_threads;
};

extern const struct runtime_ops python_runtime, go_runtime, jvm_runtime;

/* Says which version it is, and with a `problem` warns that it cannot be read. Either may be NULL.
 * It is cheap to repeat. */
void runtime_describe(const struct runtime_host *host, const char *version, const char *problem);
/* The frame for a stack. Equal descriptions give the same one, which may be kept for as long as the
 * host lasts. `id` and `language` are ignored. */
struct stack_frame runtime_frame(const struct runtime_host *host,
                                 const struct runtime_frame_record *description);
/* Sends what a reader needs to name the frames of a task. A sample's stack needs no such call. */
void runtime_announce_stack(const struct runtime_host *host, const struct call_stack *stack);
/* Whether the target's memory still shows the thread as its snapshot does. Ask after reading. */
bool runtime_thread_is_unmoved(const struct runtime_host *host, const struct snapshot *snapshot);
