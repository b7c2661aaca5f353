#include "report/analysis/thread_spans.h"

void thread_spans_init(struct thread_spans *sorted, const struct profile *profile)
{
    sorted->spans = mem_zalloc(profile->timeline.count, sizeof(const struct profile_span *));
    /* A counting sort. Each sum stands one place too high until its thread has been filled in. */
    sorted->first = mem_zalloc(profile->threads.count + 2, sizeof *sorted->first);
    ARRAY_FOR_EACH(span, &profile->timeline)
        sorted->first[span->activity.thread + 2]++;
    for (size_t i = 2; i < profile->threads.count + 2; i++)
        sorted->first[i] += sorted->first[i - 1];
    ARRAY_FOR_EACH(span, &profile->timeline)
        sorted->spans[sorted->first[span->activity.thread + 1]++] = span;
}

void thread_spans_deinit(struct thread_spans *sorted)
{
    free(sorted->spans);
    free(sorted->first);
}
