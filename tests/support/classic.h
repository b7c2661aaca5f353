/* A reader of the classic format that allows nothing beyond it. */
#pragma once

#include <stddef.h>

struct classic_counts {
    size_t threads, mappings, samples;
};

/* Fails the test at the first line that a classic reader would refuse. */
struct classic_counts classic_read(const char *text);
