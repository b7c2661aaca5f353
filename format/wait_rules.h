/* What a wait amounts to. The report gives its verdict by these rules, and the sampler decides by
 * them how long a dump must look. */
#pragma once

#include "base/clock.h"
#include "format/record_wait.h"

#define STUCK_AFTER (900 * NS_PER_MS)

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

/* How a waiting thread's verdict depends on its holder's. */
enum dependence {
    DEPENDENCE_NONE,
    DEPENDENCE_PASSIVE, /* it may only be waiting for work: blocked if the holder is hung */
    DEPENDENCE_JOIN,    /* it shares the verdict of the thread that it joins */
    /* Blocked, unless the holder is at work, and is a target or has not taken long. */
    DEPENDENCE_WEAK,
    DEPENDENCE_STRONG, /* blocked */
};

/* A server's threads wait on sockets and children for a living. When the main thread does, the
 * program is waiting for an answer. */
static inline enum dependence wait_dependence(const struct wait_record *wait, bool is_main_thread,
                                              bool last_holder_is_child)
{
    if (wait->purpose == PURPOSE_WORK)
        return DEPENDENCE_PASSIVE;
    if (wait->purpose == PURPOSE_FORSAKEN || wait_kind_is_lock(wait->kind) ||
        wait->access == ACCESS_WRITE || wait->access == ACCESS_CONNECT ||
        wait->access == ACCESS_OPEN || wait->kind == WAIT_VFORK)
        return DEPENDENCE_STRONG;
    if (wait->kind == WAIT_JOIN)
        return DEPENDENCE_JOIN;
    bool wants_answer = wait->access != ACCESS_READ
                            ? wait->kind == WAIT_CHILD && wait->holders.count == 1
                        : wait->has_queues ? wait->holders.count || wait->connected
                                           : last_holder_is_child;
    return is_main_thread && wants_answer ? DEPENDENCE_WEAK : DEPENDENCE_PASSIVE;
}
