/* A comparison of two profiles, as words and as JSON. */
#pragma once

#include "report/analysis/changes.h"
#include "report/text/json.h"
#include "report/text/values.h"

/* Sentences that say what is compared with `base_name`, and how. The caller frees them. */
char *comparison_describe(const struct comparison *comparison, const char *base_name,
                          uint64_t base_samples);

/* "new", "gone", "waits throughout", or NULL. */
const char *function_change_remark(const struct function_change *change);
/* As format_duration. */
struct short_text format_seconds(double seconds);

/* The members of the object "diff", as psample-report(1) lists them. */
void json_changes(struct json *json, const struct profile *profile, const struct profile *base,
                  bool as_called);
