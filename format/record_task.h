/* Tasks that a runtime schedules itself: goroutines and asyncio tasks. */
#pragma once

#include "format/record_wait.h"

#define TASK_RECORD_KINDS(X) \
    X(TASK_LIST, task_list)  \
    X(TASK, task)

/* The task records that follow replace those that the process had. */
struct task_list_record {
    int64_t time;
    pid_t pid;
    const char *language;
    const char *problem; /* why the list, or what is said of its tasks, is not whole; or NULL */
};

struct task_record {
    pid_t pid;
    uint64_t id;       /* the runtime's own */
    const char *name;  /* NULL for none */
    const char *state; /* in the runtime's own words */
    pid_t tid;         /* the thread that runs it just now; 0 for none */
    bool is_main, internal;
    bool holds_lock; /* whether or not another task wants it */
    struct call_stack stack;
    struct call_stack origin; /* where it was created; no frames when unknown */

    bool waits;     /* otherwise ignore the rest */
    int64_t waited; /* at least; 0 when unknown */
    enum wait_kind kind;
    enum wait_access access;
    const char *type, *object; /* for people: "channel", "WaitGroup"; a name or NULL */
    const char *members;       /* the cases of a select, with a newline between them */
    const char *detail;        /* a sentence with no full stop */
    uint64_t address;
    bool timed;
    struct id_list holders; /* places in the list of tasks, from 0 */
    bool holders_inferred;
    bool needs_all_holders; /* true of any lock; otherwise one of them can end the wait */
    bool moving;            /* the wait may have ended while the others were read */
    bool stuck;             /* by wait_is_stuck, with no sign that the object changed hands */
    bool never_wakes;       /* nothing that can still run could end the wait */
    bool parked;            /* it is meant to wait for ever, as in an empty select */
};
