/* Numbers, names and frames as text. */
#pragma once

#include "base/buffer.h"
#include "report/model/profile.h"

#include <stdio.h>

/* Returned by value, so it can stand in a printf: format_duration(time).text */
struct short_text {
    char text[48];
};

/* Three digits and a unit: "850 ns", "12.3 us", "1.50 s"; from a minute on "2m 05s", "3h 07m". */
struct short_text format_duration(int64_t nanoseconds);
/* "1,234,567" */
struct short_text format_count(uint64_t count);
/* "12.3%"; "0.0%" of nothing. */
struct short_text format_percent(uint64_t part, uint64_t whole);
/* In the profile's unit: "1.50 s", "12,000 page-faults", "150 samples". */
struct short_text format_amount(const struct profile *profile, uint64_t amount);
/* "2011-03-13 07:06:40 UTC" */
struct short_text format_date(int64_t time);

static inline double share_of(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* "" or "s". */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Text from a target, made safe for a terminal. NULL prints nothing. */
void print_text(FILE *out, const char *text);
/* The same in exactly `width` columns: padded, or cut with "...". */
void print_column(FILE *out, const char *text, unsigned width);
/* The same in at most `width` columns, where 0 is no limit. Returns the columns used. */
unsigned print_clipped(FILE *out, const char *text, unsigned width);

/* Appends "post at bank.c:41 (inlined)" or "read in libc.so.6". Not yet safe for a terminal. */
void frame_label(const struct profile *profile, const struct profile_frame *frame,
                 struct buffer *out);

/* Appends " of rank 3 on node2", " in pod web-1" or " on node2"; nothing unless hosts are named. */
void append_whereabouts(struct buffer *out, const struct profile *profile,
                        const struct profile_process *process);

/* An array of {"function", "file", "line", "inlined", "module"}, innermost first, without the
 * markers. An unknown file or line is null. */
struct json;
void json_stack(struct json *json, const char *key, const struct profile *profile, uint32_t stack);
/* With several recordings, or a collection: "host", and any of "rank", "pod" and "unit". */
void json_host(struct json *json, const struct profile *profile,
               const struct profile_process *process);
/* {"host", "pid", "tid"} */
void json_thread_id(struct json *json, const char *key, const struct profile *profile,
                    uint32_t thread);
