/* What a holder is still able to do. For wait_chains.c. */
#pragma once

#include "base/intern.h"
#include "format/wait_chains.h"

/* A thread, or all the threads of a process. */
struct actor {
    uint32_t gravest; /* the thread that stands for it */
    pid_t parent;
    bool all_in_knot, has_internal;
    bool restless;     /* a thread has been seen to move */
    uint32_t moving;   /* threads that run, or wake by themselves */
    uint32_t wakeable; /* those, and the ones that something outside the process can wake */
    uint32_t resting;  /* of the wakeable: idle workers that wake to retire, and signals' waiters */
    uint32_t suspects; /* see thread_is_suspect */
    int64_t nap;       /* the longest sleep of a thread, of those that are soon over */
    uint32_t own;      /* not a runtime's */
};

struct actors {
    struct interner ids;
    ARRAY(struct actor) all;
};

void actors_deinit(struct actors *actors);
/* Counts a thread towards the actor with this id. Unless `can_act`, it is only a member. */
void actors_add(struct actors *actors, pid_t id, const struct thread_facts *facts, uint32_t index,
                bool can_act);
/* NULL for none. */
struct actor *actors_find(const struct actors *actors, pid_t id);

/* Where no thread can wake another, these are the cause, and the rest are idle because of them. */
bool thread_is_suspect(const struct thread_facts *facts);
