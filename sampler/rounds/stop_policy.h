/* Which running threads are interrupted.
 *
 * Where perf events are allowed, only those whose stack a perf event cannot copy, and only when
 * they are seen to be outside any unsafe call. With ptrace alone, any, until a stop may have cut a
 * call short; from then on only those threads of the process that compute. Never a thread that was
 * lately seen in a call that is unsafe. */
#pragma once

#include "sampler/engine/engine.h"
#include "sampler/target/stack_plan.h"

struct targets;
struct target_thread;

enum stack_fit {
    FIT_ASSUMED,
    FIT_DOUBTED,   /* until a stop has shown the whole stack */
    FIT_CONFIRMED, /* it is not the thread's own, so the look of a copy says nothing */
    FIT_NEVER,
};

/* A thread's counters, to tell whether it does anything but compute. */
struct activity_counts {
    uint64_t user_ticks, system_ticks;
    uint64_t calls; /* those that blocked, read or wrote */
};

struct stop_policy {
    enum stack_fit fit;
    bool lacks_perf;

    int64_t spared_until;
    int64_t next_watch;          /* when to learn again where it blocks */
    uint64_t voluntary_switches; /* of its own, at the last watch */
    uint64_t stops;              /* each is a voluntary switch too */

    uint64_t visited_until; /* that many stops, since one found it in a syscall */

    bool computes;
    int64_t next_count;
    struct activity_counts counted;
};

bool stop_policy_allows_stops(const struct targets *targets);
/* For a thread that is blocked where /proc does not say. Counts the stop if there may be one. */
bool stop_policy_stops_unseen(struct targets *targets, struct target_thread *thread, char state,
                              int64_t now);

/* Whether it is worth going to the thread's CPU, in the hope of a stop. Times are monotonic. */
bool stop_policy_wants_visit(const struct targets *targets, struct target_thread *thread,
                             int64_t now);
/* For a thread that is running now. Sets the request's may_interrupt and is_in_call. */
void stop_policy_decide(const struct targets *targets, struct target_thread *thread, int64_t now,
                        struct capture_request *request);
/* A process's first stops are made one at a time, so that the first harm is the only one. */
bool stop_policy_must_wait(struct targets *targets, struct target_thread *thread, int64_t now);

void stop_policy_note_stop_in_call(struct stop_policy *policy);
void stop_policy_note_blocked(const struct targets *targets, struct target_thread *thread,
                              const struct thread_position *position, int64_t now);
/* A thread in a transfer is often running in the kernel, where it looks like any other. So now and
 * then, one that has been blocking is watched for a moment before it is interrupted. */
void stop_policy_watch(const struct targets *targets, struct target_thread *thread, int64_t now);
/* Only a stop shows where a thread's own stack is, so one that computes gets an early one. */
void stop_policy_note_running(const struct targets *targets, struct target_thread *thread,
                              int64_t now);
void stop_policy_learn(struct target_thread *thread, const struct unwind_outcome *outcome);
