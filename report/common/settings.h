/* What the command line of psample-report asks for. */
#pragma once

#include "base/intern.h"

#include <regex.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum state_filter { STATE_ANY, STATE_RUNNING, STATE_BLOCKED, STATE_ON_CPU, STATE_RUNNABLE };

/* --from or --to. */
struct time_bound {
    bool given;
    bool absolute; /* Unix time; otherwise counted from the start of each recording */
    int64_t time;
};

typedef ARRAY(pid_t) id_array;

/* The builder applies these, so a view sees only what passes. An empty list passes everything. */
struct report_filters {
    id_array pids, tids;
    ARRAY(const char *) thread_globs, host_globs;
    enum state_filter state;
    struct time_bound from, to;
    regex_t *focus, *ignore; /* on function names; NULL when not given */
};

static inline bool report_filters_any(const struct report_filters *filters)
{
    return filters->pids.count || filters->tids.count || filters->thread_globs.count ||
           filters->host_globs.count || filters->state != STATE_ANY || filters->from.given ||
           filters->to.given || filters->focus || filters->ignore;
}

/* --expect-hosts and --expect-ranks. */
struct expectation {
    struct interner hosts;
    uint32_t ranks; /* 0 when not given */
};

struct source_map {
    const char *old_prefix, *new_prefix;
};

struct report_settings {
    ARRAY(char *) inputs;
    const char *diff_base; /* --diff */
    const struct view *view;
    const char *output; /* -o; NULL for stdout */
    bool json;
    bool native;       /* --native */
    bool check;        /* --check */
    bool thread_names; /* --thread-names */
    unsigned longer;   /* how often --long is given */
    struct report_filters filters;
    struct expectation expected;

    int64_t context_lines; /* -w; -1 for whole files */
    bool inclusive;
    bool no_source;
    ARRAY(const char *) modules; /* --module: see profile_module_is_chosen */
    ARRAY(struct source_map) source_maps;

    ARRAY(const char *) debug_directories;
    const char *sysroot, *store;
    bool no_debuginfod;

    uint64_t skip_traces, max_traces; /* max_traces is UINT64_MAX when not given */
    uint32_t window;                  /* 10 when not given */
    const char *exec_name;
};

/* The rows of a table that usually has this many. */
static inline size_t report_rows(const struct report_settings *settings, size_t usual)
{
    enum { FACTOR = 5, LONGEST = 8 };
    for (unsigned i = 0; i < settings->longer && i < LONGEST; i++)
        usual *= FACTOR;
    return usual;
}
