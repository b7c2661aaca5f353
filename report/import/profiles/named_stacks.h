/* What the importers of other tools' profiles share: samples whose frames are only names. */
#pragma once

#include "base/intern.h"
#include "report/import/import.h"

/* Set the sink, and zero the rest. */
struct named_stacks {
    const struct record_sink *sink;
    struct interner strings, frame_keys, thread_ids;
    ARRAY(const char *) thread_names;
    ARRAY(struct stack_frame) frames; /* of the next sample, innermost first */
    uint64_t total;
};

struct named_sample {
    int64_t time;
    pid_t pid, tid;          /* 0 when unknown */
    const char *thread_name; /* may be NULL, as may the next */
    const char *syscall;
    bool is_blocked;
    uint64_t count, waiting;
};

void named_stacks_deinit(struct named_stacks *stacks);
/* Each error is without a place, which the caller adds. */
MUST_CHECK struct error *named_stacks_begin(struct named_stacks *stacks,
                                            struct header_record header);
/* The frame's `language` is its module, and its id is ignored. */
MUST_CHECK struct error *named_stacks_push(struct named_stacks *stacks,
                                           struct runtime_frame_record frame);
/* Takes the frames that were pushed. */
MUST_CHECK struct error *named_stacks_sample(struct named_stacks *stacks,
                                             const struct named_sample *sample);
PRINTF_LIKE(4)
MUST_CHECK struct error *named_stacks_note(struct named_stacks *stacks, const char *topic,
                                           uint64_t count, const char *format, ...);

/* The next line of a NUL-terminated head that is no blank, comment or shell prompt, as a new
 * string; NULL at its end. */
char *head_next_line(const char **cursor);
/* The same for an input, with no white space at its end. */
MUST_CHECK struct error *lines_next_content(struct lines *lines, struct line *line);
/* Puts the file and line before the error's message. NULL stays NULL. */
MUST_CHECK struct error *lines_locate(const struct lines *lines, struct error *error);
