/* What one wait amounts to. wait_chains.h puts the waits of all threads together. */
#pragma once

#include "base/clock.h"
#include "format/record_wait.h"

#define STUCK_AFTER (900 * NS_PER_MS)
/* No healthy lock, write or disk takes this long, whatever might yet end the wait. */
#define BEYOND_DOUBT_AFTER (10 * NS_PER_SECOND)

/* A wait is stuck once it has lasted that long, or for most of a shorter look. */
static inline bool wait_is_stuck(int64_t lasted, int64_t look)
{
    return lasted >= STUCK_AFTER || lasted >= look / 5 * 3;
}

/* Whether it is near enough to that for a longer look to be worth while. */
static inline bool wait_may_get_stuck(int64_t lasted, int64_t look)
{
    return lasted * 3 > look;
}

/* How the verdict on a thread whose wait is stuck depends on its holder's. */
enum dependence {
    DEPENDENCE_NONE,
    DEPENDENCE_PASSIVE, /* it may only be waiting for work: blocked if the holder is surely hung */
    DEPENDENCE_SHARED,  /* it wants what the holder is doing, and is hung only if that is */
    DEPENDENCE_WEAK,    /* blocked, unless the holder is at work and has not taken long */
    DEPENDENCE_STRONG,  /* blocked */
};

/* Whether only a thread of its own process, or a signal, can end the wait before its timeout. */
static inline bool wait_is_within_process(const struct wait_record *wait)
{
    switch (wait->kind) {
    case WAIT_MUTEX:
    case WAIT_RWLOCK:
    case WAIT_JOIN:
    case WAIT_CONDVAR:
    case WAIT_SEMAPHORE:
    case WAIT_BARRIER:
    case WAIT_FUTEX:
    case WAIT_ONCE:
    case WAIT_QUEUE:
    case WAIT_FUTURE:
    case WAIT_RUNTIME:
        return !wait->shared && !wait->holders_are_processes && !wait->has_fd;
    default:
        return false;
    }
}

/* Whether the thread has something to do, and cannot until another thread acts. */
static inline bool wait_is_for_result(const struct wait_record *wait)
{
    return wait->purpose == PURPOSE_RESULT ||
           (wait->purpose == PURPOSE_UNKNOWN &&
            (wait->kind == WAIT_JOIN || wait->kind == WAIT_FUTURE ||
             (wait->kind == WAIT_QUEUE && wait->access == ACCESS_WRITE)));
}

/* A server's threads wait on sockets and children for a living. When the main thread does, the
 * program may be waiting for an answer. */
static inline enum dependence wait_dependence(const struct wait_record *wait, bool is_main_thread,
                                              bool last_holder_is_child)
{
    if (wait->purpose == PURPOSE_FORSAKEN)
        return DEPENDENCE_STRONG;
    /* One that tries between sleeps may have had the lock unseen, if its holder is at work. */
    if (wait->unanswered || wait->retries)
        return DEPENDENCE_WEAK;
    if (wait->purpose == PURPOSE_WORK)
        return DEPENDENCE_PASSIVE;
    if (wait_kind_is_lock(wait->kind) || wait->access == ACCESS_CONNECT ||
        wait->access == ACCESS_OPEN || wait->kind == WAIT_VFORK)
        return DEPENDENCE_STRONG;
    if (wait_is_for_result(wait))
        return DEPENDENCE_SHARED;
    if (wait->access == ACCESS_WRITE)
        return DEPENDENCE_WEAK;
    bool wants_answer = wait->access != ACCESS_READ
                            ? wait->kind == WAIT_CHILD && wait->holders.count == 1
                            : wait->has_queues || last_holder_is_child;
    return is_main_thread && wants_answer ? DEPENDENCE_SHARED : DEPENDENCE_PASSIVE;
}
