/* Posts a process's executable mappings. Times are monotonic. */
#pragma once

#include "sampler/record/pipeline.h"

#include <linux/perf_event.h>

/* Of a PERF_RECORD_MMAP2. */
pid_t perf_mapping_pid(const struct perf_event_header *header);
void perf_post_mapping(struct pipeline *pipeline, const struct perf_event_header *header,
                       int64_t time);

/* Those made before our events were opened. By the time that the recording thread would read them,
 * the process may be gone. */
void perf_post_present_mappings(struct pipeline *pipeline, const struct target *process,
                                int64_t time);
