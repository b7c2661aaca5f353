/* Shared by the three files that implement functions.h. */
#pragma once

#include "sampler/engine/trace/function/breakpoints.h"
#include "sampler/engine/trace/function/functions.h"
#include "sampler/engine/trace/function/pairing.h"
#include "sampler/engine/trace/function/uprobe_thread.h"

#include <utlist.h>

struct function_tracer {
    struct engine_host host;
    struct record_sink sink;
    struct catalog catalog;
    bool uses_uprobes;
    struct uprobe_events uprobes;
    const struct breakpoint_kind *breakpoint; /* otherwise */
    struct probed_space *spaces;
    bool cost_measured, withdrawn;
    struct error *failure;

    bool libraries_loaded; /* those that the first program starts with */
    bool waits_for_match, has_failed;
    uint64_t lost_hits;
    uint64_t blind_ends;        /* calls that ended at a jump that could not be followed */
    const char *blind_function; /* the first of them */
};

struct probed_space {
    struct function_tracer *tracer;
    unsigned references;
    struct target *process;
    struct loaded_files loaded;
    struct breakpoints breakpoints; /* unless the tracer uses uprobes */
    struct probed_thread *threads;
    unsigned loader_hits;
    bool stale; /* the loader has run since the last scan */
    struct probed_space *next;
};

struct probed_thread {
    struct probed_space *space;
    bool recorded;
    struct call_pairing pairing;
    struct uprobe_thread uprobes;
    struct breakpoint_hit hit;
    bool trap_queued;
    struct probed_thread *prev, *next;
};

/* Keeps the first error. Accepts NULL. */
void function_tracer_fail(struct function_tracer *tracer, struct error *error);
void function_tracer_post_cost(struct function_tracer *tracer, int64_t cost);
/* A program has its libraries, and is about to start. */
void function_tracer_libraries_loaded(struct function_tracer *tracer);
/* Places the probes of newly loaded files, if it is stale. */
void probed_space_refresh(struct probed_space *space);
/* Those that are new to it. */
MUST_CHECK struct error *probed_thread_open_uprobes(struct probed_thread *thread);
/* Reads its uprobe hits so far. */
void probed_thread_drain(struct probed_thread *thread);
