/* Inputs other than recordings, recognised by content and turned into records.
 *
 * An importer starts each trace with a header record, whose time is that of the trace's start if it
 * knows it, and reports what it could not use in note records. */
#pragma once

#include "format/lines.h"
#include "format/record.h"
#include "report/common/settings.h"

struct import_source {
    const struct report_settings *settings;
    char *const *paths; /* the input, then the operands after it */
    size_t path_count;
    size_t paths_used; /* 1 at first; an importer that reads a set of files together raises it */
    bool is_directory;
    struct lines *lines;   /* at its first line; NULL for a directory or a missing path */
    const char *head;      /* the start of the text, with a NUL after it; "" without lines */
    uint64_t *traces_seen; /* over all inputs, for --skip and --max-traces */
};

struct importer {
    const char *name; /* for "not a recording, an strace log or ..." */
    bool (*recognize)(const struct import_source *source);
    struct error *(*run)(struct import_source *source, const struct record_sink *sink);
    bool locates_errors; /* it puts the file and line before the sink's errors too */
};

/* Tried in this order, after the recording's own reader. */
extern const struct importer pprof_importer, perf_script_importer, strace_importer, ctf_importer,
    folded_importer;
