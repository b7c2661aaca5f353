/* The command line's filters, applied to a growing profile. */
#pragma once

#include "report/common/settings.h"
#include "report/model/profile.h"

/* Start with the first two set and the rest zero. */
struct filter {
    const struct report_filters *rules;
    const struct profile *profile;
    ARRAY(uint8_t) function_matches; /* remembered, since regexec is slow */
};

void filter_deinit(struct filter *filter);
bool filter_passes_thread(const struct filter *filter, uint32_t thread);
bool filter_passes_state(const struct filter *filter, char state);

struct sample_counts {
    uint64_t all, on_cpu;
};

/* The part of a sample that passes --state, given that its state does. */
struct sample_counts filter_counts(const struct filter *filter, struct sample_counts counts);
/* --focus and --ignore, over a stack and one more name. Either may be absent. */
bool filter_passes_names(struct filter *filter, uint32_t stack, const char *name);
