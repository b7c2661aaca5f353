/* A perf event, and the ring buffer through which the kernel hands over its records. */
#pragma once

#include "base/buffer.h"

#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/types.h>

/* Attributes with the size and CLOCK_MONOTONIC set. Events that share a ring must share a clock. */
struct perf_event_attr perf_attributes(uint32_t type, uint64_t config);
/* A tid of -1 is every task, a cpu of -1 is any. Returns -1 with errno set. */
int perf_open(const struct perf_event_attr *attributes, pid_t tid, int cpu);

/* A zeroed one is not mapped. */
struct perf_ring {
    struct perf_event_mmap_page *control;
    const char *data;
    size_t size;
    uint64_t tail;
    struct buffer joined; /* for a record that wraps around */
};

/* `size` is a power of two, of at least a page. With `overwrite`, for an event with write_backward,
 * new records replace the oldest. False with errno set: EPERM past the locked-memory limit. */
bool perf_ring_map(struct perf_ring *ring, int fd, size_t size, bool overwrite);
void perf_ring_deinit(struct perf_ring *ring);

/* The record at a position, which starts at `tail` and grows by each record's size. NULL when there
 * is none yet. Valid until the next call on this ring. */
const struct perf_event_header *perf_ring_at(struct perf_ring *ring, uint64_t position);
/* Gives the room of the record at `tail` back to the kernel. */
void perf_ring_pop(struct perf_ring *ring);

/* Of an overwriting ring with room for four records: a copy of the newest. NULL when nothing was
 * written since the last call. */
const struct perf_event_header *perf_ring_newest(struct perf_ring *ring);
