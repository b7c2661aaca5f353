/* Runs a thread on, on a copy of memory. Where a branch depends on what is not known, both ways are
 * followed. A watcher sees what each path does, and ends it. A "level" is the index of the thread's
 * frame that a path is in, or is calling from. */
#pragma once

#include "sampler/inspect/locks/holders/overlay.h"
#include "sampler/inspect/locks/holders/thread_view.h"

enum { PATH_DEPTH_LIMIT = 32 };

/* What a register holds that was lost in the sample; what a landing pad is handed; and that, where
 * it came, once the pad has put it away. */
enum { SYMBOL_LOST = 1, SYMBOL_EXCEPTION, SYMBOL_LEFT_OVER };

struct path {
    unsigned level, depth;
    uint64_t returns[PATH_DEPTH_LIMIT]; /* of the calls that it has made itself */
    unsigned phase;                     /* the watcher's */
    bool has_ended;

    /* The rest is paths.c's own. */
    struct explorer *explorer;
    struct cpu cpu;
    struct overlay overlay;
    unsigned steps;                 /* since it last forked or changed its level */
    bool has_looped;                /* so it waits for another thread to change something */
    bool has_exception_as_argument; /* as a pad gets it on some machines, and nowhere else yet */
};

/* A watcher starts with this. Each function may be NULL. */
struct path_watcher {
    /* Whether memory is to read as unknown. */
    bool (*hides)(const struct path_watcher *watcher, const struct path *path, struct datum address,
                  unsigned size);
    /* True if it has dealt with the write, and set what an atomic one returns. */
    bool (*write)(struct path_watcher *watcher, struct path *path, const struct memory_write *write,
                  struct datum *old);
    /* Whether to run a function that could be run. Its return address is the path's last. */
    bool (*enters)(const struct path_watcher *watcher, const struct path *path);
    /* For a function that is not run, and for a syscall. It returns the result. */
    struct datum (*call)(struct path_watcher *watcher, struct path *path, enum callee callee);

    unsigned first_phase, frame_limit, step_limit;
    bool risks_overrun; /* it would rather follow a switch past its end than not at all */
    bool is_done;       /* set it to end the search */

    /* What the search found. */
    unsigned reached; /* the outermost level that a path got to */
    bool is_cut_short;
    bool met_unknown; /* an instruction of which nothing is known ended a path, outside the C
                         library */
};

/* As if the call that the thread is in returned. */
void explore_continuation(struct program *program, const struct thread_view *thread,
                          struct path_watcher *watcher);
/* As if an exception came out of one frame's call. A path that leaves the frame is a level up. */
void explore_landing_pad(struct program *program, const struct thread_view *thread,
                         struct path_watcher *watcher, unsigned level, uint64_t pad);

/* One of the first three of the call that is being made. */
struct datum path_argument(const struct path *path, unsigned index);
struct datum path_load(const struct path *path, struct datum address, unsigned size);
