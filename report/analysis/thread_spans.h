/* The profile's timeline, thread by thread. */
#pragma once

#include "report/model/profile.h"

/* Thread N has spans[first[N]] up to spans[first[N + 1]], in order of time. */
struct thread_spans {
    const struct profile_span **spans;
    size_t *first;
};

void thread_spans_init(struct thread_spans *sorted, const struct profile *profile);
void thread_spans_deinit(struct thread_spans *sorted);
