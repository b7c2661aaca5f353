/* The threads that a profile ends with, as facts to judge. */
#pragma once

#include "report/analysis/hang.h"

/* Fills in hang.threads, `core`, `ended` and `recording`, and the input of `chains`. Its facts
 * point into hang.threads. */
void hang_collect_threads(struct hang *hang, const struct profile *profile,
                          struct wait_chains *chains);
