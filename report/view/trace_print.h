/* Shared by the views of syscalls and function calls. */
#pragma once

#include "report/analysis/durations.h"
#include "report/analysis/slowest.h"
#include "report/text/json.h"
#include "report/view/view.h"

/* The log or trace that was imported, or else the file. */
const char *trace_name(const struct profile_recording *recording);
/* As the input has it: "12:21:46.284771" or "1697048351.000001"; "#17" with no times. */
struct short_text trace_time(const struct profile_recording *recording, int64_t time);

/* "1234 (worker)" */
void print_lifetime(FILE *out, const struct lifetime *thread);
/* The members "pid", "tid" and "name". */
void json_lifetime(struct json *json, const struct lifetime *thread);

/* A column of a table: the duration, or "-" if it is not known. */
void print_time_cell(FILE *out, bool known, int64_t duration);
/* In microseconds, or null. */
void json_duration(struct json *json, const char *key, bool known, int64_t duration);

void print_heading(const struct view_context *context, const char *title);
void print_slowest(const struct view_context *context, const struct slowest *slowest);
/* The member "slowest". */
void json_slowest(struct json *json, const struct profile *profile, const struct slowest *slowest);
