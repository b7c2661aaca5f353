/* A perf sample of registers and stack, and its way to a snapshot. */
#pragma once

#include "sampler/engine/perf/ring.h"
#include "sampler/target/snapshot.h"

/* A record's size has 16 bits. The kernel shortens the copy so that the rest fits too. */
enum { PERF_COPY_LIMIT = 65528 };

/* Points into its record. */
struct perf_sample {
    pid_t pid, tid;
    int64_t time;     /* monotonic */
    int cpu;          /* with PERF_SAMPLE_CPU */
    uint64_t period;  /* with PERF_SAMPLE_PERIOD; otherwise 1 */
    uint64_t counter; /* with PERF_SAMPLE_READ */
    bool in_kernel;
    const uint64_t *chain;
    size_t chain_length;
    uint64_t abi; /* 0 for a kernel thread, which has no registers or stack */
    const uint64_t *registers;
    const void *stack;
    size_t stack_size;
    bool stack_fills_copy;
};

/* Asks for what a snapshot needs. The caller may add PERF_SAMPLE_CPU, _PERIOD and _READ. */
void perf_sample_request(struct perf_event_attr *attributes, bool with_kernel, size_t copy_size);

/* False for a record that is not a sample, or is too short. */
bool perf_sample_parse(const struct perf_event_header *record, uint64_t sample_type,
                       struct perf_sample *sample);

struct snapshot *perf_sample_snapshot(const struct perf_sample *sample);
