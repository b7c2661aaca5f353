/* The two engines behind perf_engine_create. */
#pragma once

#include "sampler/engine/engine.h"

/* Answers the rounds' requests. */
MUST_CHECK struct error *perf_wall_engine_create(const struct engine_host *host, bool with_kernel,
                                                 struct engine **created);
/* Replaces the rounds: -e and -a. */
MUST_CHECK struct error *perf_event_engine_create(const struct engine_host *host, bool with_kernel,
                                                  struct engine **created);

/* Sleeps until the monotonic time, or until `fd` (-1 for none) is readable. False when the session
 * has asked for `serve` to return. */
bool perf_engine_sleep(const struct engine_host *host, int fd, int64_t until);

void perf_engine_note(const struct engine_host *host, const char *topic, uint64_t count,
                      const char *text);
