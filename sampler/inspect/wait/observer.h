/* Records what blocked threads wait for. Used on the recording thread only. */
#pragma once

#include "format/pace.h"
#include "sampler/common/settings.h"
#include "sampler/inspect/runtime/runtime.h"
#include "sampler/target/snapshot.h"
#include "sampler/target/space/space.h"

struct wait_observer_host {
    const struct settings *settings;
    struct record_sink sink; /* never fails */
    /* Asks the rounds to read another process too, as a related one: never stopped. Its threads
     * then reach the observer like any others. Asking twice is harmless. */
    void (*watch_process)(void *context, pid_t pid);
    void *context;
};

struct wait_observer;

struct wait_observer *wait_observer_create(const struct wait_observer_host *host);
void wait_observer_destroy(struct wait_observer *observer);
DEFINE_DESTROY(wait_observer)

/* The first three last until wait_observer_process_gone, which an exec also brings. */
struct observed_sample {
    struct target *process;
    struct space *space;
    struct runtime *runtime; /* may be NULL */
    const struct snapshot *snapshot;
    const struct call_stack *stack; /* native */
    struct runtime_hints hints;
    bool in_first_round;
};

/* Every sample, after it is written. A blocked one is not repeated while the thread stays put. */
void wait_observer_sample(struct wait_observer *observer, const struct observed_sample *sample);
void wait_observer_thread_gone(struct wait_observer *observer, pid_t tid);
void wait_observer_process_gone(struct wait_observer *observer, pid_t pid);

/* Called at least four times a second, with the Unix time. `last` is set for the one call before
 * the file or segment ends; after it, a new segment gets every thread's sample again. */
void wait_observer_tick(struct wait_observer *observer, int64_t now, bool last);

/* Before the samples of the round that ends a break. */
void wait_observer_resume(struct wait_observer *observer, struct pace_break pause);

/* For --dump: whether a few more rounds would tell more, as after watch_process. The dump is
 * taken to end once this says no. */
bool wait_observer_wants_more(struct wait_observer *observer);
/* For --until-hang: whether a hang has lasted that long. */
bool wait_observer_found_hang(const struct wait_observer *observer);
