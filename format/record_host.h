/* What tells the recordings of many hosts apart, and what joins them. */
#pragma once

#include "format/record_sampling.h"

#define HOST_RECORD_KINDS(X)  \
    X(ORIGIN, origin)         \
    X(LAUNCH, launch)         \
    X(CONNECTION, connection) \
    X(SHARED_MEMORY, shared_memory)

/* Follows the header of a running system's recording. The numbers mean nothing but by being equal.
 */
struct origin_record {
    uint64_t boot;          /* the running kernel */
    uint64_t pid_namespace; /* in which the recording's ids hold */
    uint64_t run;           /* of psample: rotated files share it */
    bool collected;         /* it is one host's part of a collection */
    const char *name;       /* then it has every process of this name; NULL if pids were given */
    const char *left_out;   /* why processes that were asked for are not in it */
};

/* What the process's launcher calls it. */
struct launch_record {
    pid_t pid;
    const char *launcher; /* NULL if it has no rank */
    const char *job;
    uint32_t rank, ranks; /* `ranks` is 0 when unknown */
    const char *pod, *unit;
};

/* One end of a TCP connection, as the recording ends. */
struct connection_record {
    pid_t pid;
    int32_t fd;
    const char *local, *remote; /* "10.0.0.1:41000", "[fd00::1]:80" */
    uint64_t network;           /* equal within one network namespace of one kernel */
    bool within_network;        /* the other end is in that namespace too */
    bool incoming;
    bool unaccepted;    /* it is still in the queue of the listener `fd` */
    bool spoke_last;    /* this end did */
    bool beside_fabric; /* the process can also talk through a device, unseen */
    bool has_silence;
    int64_t silent; /* how long no data has passed */
};

/* A rank's shared memory was read twice, a moment apart, as the recording ends. */
struct shared_memory_record {
    pid_t pid;
    bool changed;
    bool beside_fabric; /* as in a connection */
};
