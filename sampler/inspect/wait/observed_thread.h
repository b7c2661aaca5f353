/* What has been seen of a thread over time. Every thread of the observer's graph is the start of
 * one of these. */
#pragma once

#include "sampler/inspect/wait/graph.h"
#include "sampler/inspect/wait/spin.h"

struct observed_thread {
    struct graph_thread thread;
    bool related;        /* its process is no target */
    bool internal;       /* a runtime's own */
    bool awaits_psample; /* so its wait lasts for as long as we look */
    pid_t parent;        /* of its process; 0 until it is needed */
    uint64_t samples;
    int64_t next_look;
    int64_t stopped_since; /* 0 unless it is stopped */
    struct spin_watch *spin;
    struct spin_record spinning; /* as last written */
};

static inline struct observed_thread *observed(const struct graph_thread *thread)
{
    return (struct observed_thread *)thread;
}
