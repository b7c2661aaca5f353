/* All that is kept about one Python process. */
#pragma once

#include "sampler/inspect/runtime/python/frame.h"
#include "sampler/inspect/runtime/python/weave.h"

/* A thread that the kernel knows, which may have no part in Python. */
struct python_thread {
    pid_t tid, inner_tid;
    struct thread_state state; /* zeroed for none */
    bool has_run_python;
    char *name;
    int64_t next_naming, first_seen;
    int64_t wanted_gil; /* when it was last known to wait for it; 0 if it has gone on */
    UT_hash_handle hh;
};

/* An entry of threading._active. */
struct thread_object {
    uint64_t ident, object;
};

/* Times are Unix times. */
struct gil_history {
    uint64_t address, switches;
    int64_t steady_since; /* the first reading of that count */
    int64_t changed;      /* the same, or 0 if no other has been seen */
};

struct python {
    const struct runtime_host *host;
    struct python_binary binary;
    struct mapping mapping; /* of its code, with no path */
    char *problem;
    struct interpreter interpreter; /* its heap has no layout if there is a problem */
    struct weaver weaver;
    bool knows_namespace, has_own_namespace;

    struct python_thread *threads;
    uint64_t threading; /* the module */
    ARRAY(struct thread_object) thread_objects;
    int64_t thread_objects_read;

    struct survey *survey; /* NULL when a thread has run since it was made */
    struct gil_history gil;
    uint64_t samples, samples_before_segment, unread_samples;
    struct task_watch *tasks;
};

/* Makes one if there is none. */
struct python_thread *python_thread(struct python *python, pid_t tid);
/* Brings the thread's state up to the look's time. False if it has none. The pointer may be 0. */
bool python_find_state(struct python *python, struct python_thread *thread,
                       uint64_t thread_pointer);
/* The kernel's thread that has this pthread_t; 0 for none. */
pid_t python_tid_of(struct python *python, uint64_t ident);
/* Its threading.Thread; 0 for none. */
uint64_t python_thread_object(struct python *python, uint64_t ident);
/* NULL for none. */
const char *python_thread_name(struct python *python, struct python_thread *thread);
void python_forget_thread(struct python *python, pid_t tid);
void python_forget_threads(struct python *python);
