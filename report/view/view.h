/* A way to show a profile: one file that defines a struct view, and one row in cli/views.c. */
#pragma once

#include "report/common/settings.h"
#include "report/model/builder.h"
#include "report/text/values.h"

struct view_context {
    const struct report_settings *settings;
    const struct profile *profile; /* still growing until render */
    const struct profile *base;    /* of --diff, already whole; otherwise NULL */
    struct resolver *resolver;
    FILE *out;       /* the caller checks for write errors, and keeps -o intact on any error */
    bool color;      /* out is a terminal, and NO_COLOR is not set */
    unsigned width;  /* of the terminal; 0 when out is not one */
    void *state;     /* the view's own: state_size zeroed bytes */
    int exit_status; /* for a view to set, where success has more than one meaning */
};

enum view_flag {
    VIEW_JSON = 1 << 0,     /* accepts --json */
    VIEW_DIFF = 1 << 1,     /* accepts --diff */
    VIEW_TIMELINE = 1 << 2, /* needs profile->timeline */
    VIEW_NEEDS_SAMPLES =
        1 << 3,              /* with no samples, render is not called and the user is told why */
    VIEW_BINARY = 1 << 4,    /* is not written to a terminal */
    VIEW_DIRECTORY = 1 << 5, /* -o names a directory that the view fills; out stays stdout */
    VIEW_LIVE = 1 << 6,      /* owns the terminal: no progress is shown */
    VIEW_SAMPLE_RECORDS = 1 << 7,  /* its record hook also gets samples, which slows reading */
    VIEW_RECORDING = 1 << 8,       /* writes a recording: private and unfiltered */
    VIEW_FORGETS_THREADS = 1 << 9, /* each header empties the threads, processes and buckets */
    VIEW_NATIVE = 1 << 10,         /* always has --native */
    VIEW_JUDGES = 1 << 11,         /* gives a verdict, so needs profile->connections */
};

/* The hooks are called in this order, and all but render may be NULL. An error ends the run. */
struct view {
    const char *name;
    const char *help;        /* a few words for --help */
    const char *suffixes[4]; /* of an -o path that chooses this view: ".svg" */
    unsigned flags;
    size_t state_size;

    struct error *(*begin)(struct view_context *context);
    /* Each record in turn, after the profile has taken it in. Samples, syscalls, signals and calls
     * come only if they pass the filters; the other kinds always do, up to --to for waits. */
    struct error *(*record)(struct view_context *context, const struct record *record,
                            const struct record_place *place);
    /* Each span that passes the filters, when it ends. Their counts add up to profile->count. */
    struct error *(*span)(struct view_context *context, const struct profile_span *span);
    struct error *(*render)(struct view_context *context);
    /* Frees what the state holds. Called whatever failed. */
    void (*deinit)(void *state);
};

extern const struct view summary_view, events_view, folded_view, tree_view, hang_view, top_view,
    source_view, disasm_view, flamegraph_view, html_view, pprof_view, callgrind_view,
    speedscope_view, chrome_view, syscalls_view, positions_view, calls_view, perun_view,
    modules_view, symbolize_view, locks_view, stalls_view, firefox_view;

/* For a builder that feeds the hooks of the settings' view. */
struct builder_options view_builder_options(struct view_context *context);

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED, STYLE_YELLOW, STYLE_GREEN, STYLE_CYAN };

/* The escape code, or "" without colour. STYLE_PLAIN ends a style. */
const char *view_style(const struct view_context *context, enum style style);

/* A line for each frame, innermost first, after `indent` spaces. Guessed frames are marked. */
void print_stack(const struct view_context *context, uint32_t index, unsigned indent);
