/* The parts of the HTML report's data. web/page/data.js describes the JSON that they write. */
#pragma once

#include "report/analysis/line_hits.h"
#include "report/text/json.h"
#include "report/view/view.h"

/* Which of the page's stacks a sample has. A zeroed one is empty. */
struct page_stacks {
    struct interner keys;
    ARRAY(uint32_t) indexes;
};

/* Writes "functions", "frames" and "stacks", and fills `stacks`. */
void page_write_stacks(struct json *json, const struct profile *profile,
                       const struct line_hits *lines, struct page_stacks *stacks);
/* For the activity of a bucket or a span. */
uint32_t page_stack_index(struct page_stacks *stacks, const struct profile *profile,
                          const struct profile_activity *activity);
void page_stacks_deinit(struct page_stacks *stacks);

/* Writes "files", in the order of lines->files. */
void page_write_sources(struct json *json, const struct view_context *context,
                        const struct line_hits *lines);

enum page_span_kind { PAGE_SPAN_CALL, PAGE_SPAN_SYSCALL, PAGE_SPAN_FAILED };

/* A traced syscall or call. */
struct page_span {
    int64_t start, duration;
    uint32_t thread, depth;
    enum page_span_kind kind;
    char *name;           /* followed by its detail, after the NUL */
    bool is_rare_failure; /* among the first of its syscall and error, so kept however short */
};

struct page_trace {
    ARRAY(struct page_span) spans;
    int64_t shortest; /* of those still taken, once some have been dropped */
    uint64_t dropped;
    struct interner failures; /* a syscall and an error */
    ARRAY(uint32_t) failure_counts;
    size_t rare_failures;
};

/* Ignores records of other kinds. */
void page_trace_add(struct page_trace *trace, const struct record *record, uint32_t thread);
/* Keeps the longest and the rare failures, and orders them by thread and time, callers first. */
void page_trace_finish(struct page_trace *trace);
void page_trace_deinit(struct page_trace *trace);

/* Writes "threads", "states" and "texts". Returns the page's index, or PROFILE_NONE, for each of
 * the profile's threads; the caller frees it. */
uint32_t *page_write_threads(struct json *json, const struct profile *profile,
                             struct page_stacks *stacks, const struct page_trace *trace);

/* Writes "verdict". */
void page_write_verdict(struct json *json, const struct profile *profile,
                        const uint32_t *thread_index);

/* Write "locks" and "stalls". */
void page_write_locks(struct json *json, const struct profile *profile);
void page_write_stalls(struct json *json, const struct profile *profile,
                       const uint32_t *thread_index);

/* Writes "diff". */
void page_write_changes(struct json *json, const struct view_context *context);

/* Another tool's profile does not say whether its samples ran. */
static inline bool page_has_states(const struct profile *profile)
{
    return profile_is_wall_clock(profile) || !recording_is_imported(profile->recordings.items);
}

/* Writes text as a terminal would get it, so that control characters show and do nothing. */
void page_write_text(struct json *json, const char *key, const char *text);
/* Writes a line of text for each frame from a depth outwards, but for the start-up code; none for
 * PROFILE_NONE. */
void page_write_frames(struct json *json, const char *key, const struct profile *profile,
                       uint32_t stack, uint32_t depth);
/* Cuts text that is over the limit between two characters, and marks the cut. */
void page_shorten(struct buffer *text, size_t limit);
