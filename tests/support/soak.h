/* Recording with --rotate while threads, processes and libraries come and go. */
#pragma once

#include <stddef.h>

struct footprint {
    size_t memory; /* anonymous and resident, in KiB */
    size_t descriptors, mappings;
};

struct soak {
    struct footprint early, late; /* each the least of several looks, as queues fill and drain */
};

/* Leaves the last three files, run.*.smp.zst. A cycle is one thread, one library and one process.
 */
struct soak soak_run(const char *options, unsigned hundreds_of_cycles);
