/* One ring for each processor, fed by any number of events and read in the order of time. Events
 * that threads inherit need this, since such an event cannot have a ring of its own. */
#pragma once

#include "base/error.h"
#include "sampler/engine/perf/ring.h"

struct perf_ring_set;

/* Rings of up to `size` bytes each, a power of two; smaller if locked memory is short. Every event
 * must have this sample_type, with PERF_SAMPLE_TIME in it, and sample_id_all. */
MUST_CHECK struct error *perf_ring_set_create(uint64_t sample_type, size_t size,
                                              struct perf_ring_set **created);
void perf_ring_set_destroy(struct perf_ring_set *set);
DEFINE_DESTROY(perf_ring_set)

/* Opens the event on every processor, for one thread or for all (-1). False with errno set. */
bool perf_ring_set_add(struct perf_ring_set *set, const struct perf_event_attr *attributes,
                       pid_t tid);
/* Closes the events, and those inherited from them. Their records can still be read. */
void perf_ring_set_close_events(struct perf_ring_set *set);
/* The sum of the open events' counters. */
uint64_t perf_ring_set_total(const struct perf_ring_set *set);

/* Of each ring. */
size_t perf_ring_set_size(const struct perf_ring_set *set);
/* Polls readable when a ring has filled by a quarter. */
int perf_ring_set_fd(const struct perf_ring_set *set);

/* The oldest record from before the monotonic time `until`, or NULL. If `until` is not in the
 * future, no record overtakes one that caused it. Valid until the next call on the set. */
const struct perf_event_header *perf_ring_set_peek(struct perf_ring_set *set, int64_t until,
                                                   int64_t *time);
/* Drops the record that was last peeked at. */
void perf_ring_set_pop(struct perf_ring_set *set);

/* Whether any waiting record passes the test. */
bool perf_ring_set_holds(struct perf_ring_set *set,
                         bool (*test)(const struct perf_event_header *record, pid_t id), pid_t id);
