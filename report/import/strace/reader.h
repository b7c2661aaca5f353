/* One file of strace output as whole lines: a line that other output split is joined again, and the
 * frames of -k go with their call. */
#pragma once

#include "format/lines.h"
#include "report/import/strace/locate.h"

/* The lines that were not understood. A zeroed one is empty. */
struct strace_skipped_lines {
    uint64_t count;
    struct buffer examples; /* the first few, each with its file and line */
};

/* Start with the first two members, and the rest zero. */
struct strace_reader {
    struct lines *lines;
    struct strace_skipped_lines *skipped_lines;
    struct strace_style style;
    int64_t time; /* of the latest line; set it at first to place a time of day or a delta */
    struct line next;
    size_t next_size; /* in the file, before it was cleaned */
    bool has_next;
    struct buffer text, joined, tail, frames, scratch;
};

void strace_reader_deinit(struct strace_reader *reader);

/* Sets *found to false at the end. The line's time goes on past midnight, and adds deltas up; with
 * no clock each line takes a microsecond. No line is open. It is valid until the next call. */
MUST_CHECK struct error *strace_reader_next(struct strace_reader *reader, struct strace_line *line,
                                            bool *found);
