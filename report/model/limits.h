/* Input past these is refused. man/psample-report.1 states them. */
#pragma once

#include <stdint.h>

enum {
    THREAD_LIMIT = 1000000,      /* in all inputs; the same for processes and for recordings */
    MAPPING_LIMIT = 1000000,     /* at one time in one process */
    CODE_NAME_LIMIT = 4000000,   /* likewise */
    CONNECTION_LIMIT = 16000000, /* in all inputs */
    INLINE_DEPTH_LIMIT = 1000,
};

/* Samples in all inputs. Below 2^53, so that every count is exact in JSON. */
#define SAMPLE_TOTAL_LIMIT UINT64_C(1000000000000000)
